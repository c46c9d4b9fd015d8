/* Prints what dladdr says of allocation functions, however they were found. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

static void describe(void *address)
{
    Dl_info info = {0};
    struct link_map *module = NULL;
    if (!dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP) || !dladdr(address, &info))
        exit(1);
    /* An alias may be named in a function's place. */
    void *handle = dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    printf("%s %s %d %d\n", info.dli_fname, module->l_name, info.dli_saddr == address,
           info.dli_sname && dlsym(handle, info.dli_sname));
}

int main(void)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    static const char *const names[] = {"malloc", "free", "posix_memalign", "execve", "mmap"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        describe(dlsym(libc, names[i]));
        describe(dlsym(RTLD_DEFAULT, names[i]));
    }
    return 0;
}
