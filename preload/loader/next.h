/* The definition of a function that the program would have got, were massline not there. */
#pragma once

/* It takes the loader's lock, and wipes out the program's dlerror. NULL if there is none. */
void *next_definition(const char *name);

/* So, and since that is not safe after vfork, those declared here are looked up at the start. */
struct next_function {
    const char *name;
    void *address;
};

#define NEXT_FUNCTION(name)                                                                        \
    static struct next_function next_##name                                                        \
        __attribute__((used, section("next_functions"), aligned(8))) = {#name, NULL}

#define NEXT(name) ((__typeof__(name) *)next_function_address(&next_##name))

void *next_function_address(struct next_function *function);
void next_functions_resolve(void);
