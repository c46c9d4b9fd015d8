/* Loads and unloads plug-ins. */
#include <dlfcn.h>
#include <iconv.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "scenario.h"

ALLOCATOR(in_host)

NOINLINE static void *call_plugin(void *plugin, size_t size)
{
    CHECK(plugin);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(plugin, "plugin_allocate");
    return keep(allocate(size));
}

/* PLUGIN...: each is closed before the next is opened. Prints where it lay. */
static void in_turn(char **arguments)
{
    for (size_t i = 0; arguments[i]; i++) {
        void *plugin = dlopen(arguments[i], RTLD_NOW);
        call_plugin(plugin, 1000 * (i + 1));
        printf("%p\n", dlsym(plugin, "plugin_allocate"));
        dlclose(plugin);
    }
}

static void exchange_blocks(void *plugin)
{
    free(call_plugin(plugin, 1000));
    ((void (*)(void *))dlsym(plugin, "plugin_free"))(in_host(3000));
    free(in_host(3000));
}

static void deeply_bound(char **arguments)
{
    void *plugin = dlopen(arguments[0], RTLD_LAZY | RTLD_DEEPBIND);
    exchange_blocks(plugin);
    if (arguments[1])
        dlclose(plugin);
}

static void in_new_namespace(char **arguments)
{
    call_plugin(dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW), 1000);
}

/* Allocates in both modules only after the test has had its chance to replace their files. */
static void wait_and_allocate(char **arguments)
{
    void *plugin = dlopen(arguments[0], RTLD_NOW);
    announce();
    wait_for_end_of_input();
    call_plugin(plugin, 1000);
    in_host(3000);
}

static atomic_bool stops;

static int allocate_under_loaders_lock(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)unused;
    free(in_host(size));
    return 0;
}

static void *walk_modules(void *unused)
{
    while (!stops)
        dl_iterate_phdr(allocate_under_loaders_lock, NULL);
    return unused;
}

static void *reload(void *path)
{
    for (int i = 0; i < 200; i++) {
        void *plugin = dlopen(path, RTLD_NOW);
        call_plugin(plugin, 10);
        dlclose(plugin);
    }
    return NULL;
}

static void in_threads(char **arguments)
{
    pthread_t walker, loader;
    pthread_create(&walker, NULL, walk_modules, NULL);
    pthread_create(&loader, NULL, reload, arguments[0]);
    reload(arguments[1]);
    pthread_join(loader, NULL);
    stops = true;
    pthread_join(walker, NULL);
}

static int wait_under_loaders_lock(struct dl_phdr_info *module, size_t size, void *barrier)
{
    (void)module, (void)size;
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
    return 1;
}

static void *hold_loaders_lock(void *barrier)
{
    dl_iterate_phdr(wait_under_loaders_lock, barrier);
    return NULL;
}

static void fork_under_loaders_lock(char **arguments)
{
    (void)arguments;
    pthread_barrier_t barrier;
    pthread_t holder;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&holder, NULL, hold_loaders_lock, &barrier);
    pthread_barrier_wait(&barrier);
    if (fork() == 0) {
        in_host(2 * MIB);
        return;
    }
    wait(NULL);
    pthread_barrier_wait(&barrier);
    pthread_join(holder, NULL);
}

/* LIBRARY WORD: runs a library's main. */
static void run_main(char **arguments)
{
    void *library = dlopen(arguments[0], RTLD_NOW);
    CHECK(library && ((int (*)(int, char **))dlsym(library, "main"))(2, arguments) == 0);
}

/* libc loads and unloads converters by itself, with no call to dlclose. */
static void convert(char **arguments)
{
    for (; *arguments; arguments++)
        CHECK(iconv_close(iconv_open("UTF-8", *arguments)) == 0);
    CHECK(!dlerror());
}

SCENARIOS(SCENARIO(in_turn), SCENARIO(deeply_bound), SCENARIO(in_new_namespace),
          SCENARIO(wait_and_allocate), SCENARIO(in_threads), SCENARIO(convert),
          SCENARIO(fork_under_loaders_lock), SCENARIO(run_main))
