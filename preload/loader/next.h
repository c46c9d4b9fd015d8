/* The definition of a function that the program would have got, were massline not there. */
#pragma once

/* It takes the loader's lock, and wipes out the program's dlerror. NULL if there is none. */
void *next_definition(const char *name);

/* The same, in whatever version dlsym picks. Use this and not dlsym, whose failure leaves a text
 * for the next look-up to free: a program's own free may itself be in the middle of a look-up. */
void *next_symbol(const char *name);

/* Since a look-up is not safe after vfork, those declared here are looked up at the start. */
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
