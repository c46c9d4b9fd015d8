/* Opens a library, as often as it is told to, and has it use its allocator if it has one. */
#include <dlfcn.h>
#include <stdlib.h>

void *volatile kept;

int main(int count, char **words)
{
    void *library = NULL;
    kept = malloc(700);
    for (int left = count > 2 ? atoi(words[2]) : 1; left > 0; left--) {
        if (library)
            dlclose(library);
        if (!(library = dlopen(words[1], RTLD_NOW)))
            return 1;
    }
    void (*use)(void) = (void (*)(void))dlsym(library, "use_allocator");
    if (use)
        use();
    return 0;
}
