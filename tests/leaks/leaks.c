/* Every kind of leak, and every kind of root. Each function's name says what its blocks are. */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "massline.h"
#include "scenario.h"

#define ZEROED(name)                                                                               \
    NOINLINE static void *name(size_t size)                                                        \
    {                                                                                              \
        __asm__ volatile("" : : "r"(#name));                                                       \
        return keep(calloc(1, size));                                                              \
    }

ZEROED(definite)
ZEROED(indirect)
ZEROED(cycle)
ZEROED(possible)
ZEROED(reachable)
ZEROED(table_grow)
ZEROED(client_new)
ZEROED(read_body)
ZEROED(shared)
ZEROED(keep_key)

struct node {
    struct node *next;
    void *body;
};

static void *volatile global[8];
static struct node **volatile clients;
static void *volatile first_owner, *volatile second_owner;
static _Thread_local void *volatile thread_local_pointer;

/* Overwrites what the calls before it left on the stack. */
NOINLINE static void scrub(void)
{
    char room[16384] = {0};
    keep(room);
}

/* 1,003,100 bytes in 5 blocks definitely, and 6,400 in 200 indirectly; of the cycle, one of each.
 */
NOINLINE static void lose(void)
{
    definite(0);
    definite(100);
    definite(3000 - 16);
    definite(1000000);
    struct node *head = definite(16);
    for (int i = 0; i < 200; i++) {
        struct node *node = indirect(32);
        node->next = head->next;
        head->next = node;
    }
    struct node *one = cycle(48);
    one->next = cycle(48);
    one->next->next = one;
    void **freed = malloc(64);
    freed[4] = head;
    free(keep(freed));
}

NOINLINE static void hold_inside(void)
{
    struct node *node = possible(200);
    node->next = possible(56);
    global[0] = (char *)node + 100;
}

static void leak_kinds(char **arguments)
{
    (void)arguments;
    lose();
    hold_inside();
    global[1] = reachable(77);
    global[2] = reachable(0);
    scrub();
}

static pthread_barrier_t all_hold;

static void *hold_in_thread(void *argument)
{
    (void)argument;
    static pthread_key_t keys[40];
    void *volatile on_stack = reachable(1000);
    (void)on_stack;
    thread_local_pointer = reachable(1000);
    for (int i = 0; i < 40; i++)
        CHECK(pthread_key_create(&keys[i], NULL) == 0);
    pthread_setspecific(keys[0], reachable(1000));
    pthread_setspecific(keys[39], reachable(1000));
    scrub();
    pthread_barrier_wait(&all_hold);
    for (;;)
        pause();
    return on_stack;
}

#ifdef __x86_64__
static void *hold_in_registers(void *argument)
{
    static volatile uintptr_t hidden[2];
    hidden[0] = ~(uintptr_t)reachable(1000);
    hidden[1] = ~(uintptr_t)reachable(1000);
    scrub();
    __asm__ volatile("mov %1, %%r13; not %%r13; movq %%r13, %%xmm9; mov %2, %%r13; not %%r13; movl "
                     "$1, %0; 1: jmp 1b"
                     : "=m"(*(int *)argument)
                     : "m"(hidden[0]), "m"(hidden[1])
                     : "r13", "xmm9");
    return NULL;
}
#endif

static void *give_result(void *thread_id)
{
    *(atomic_int *)thread_id = gettid();
    return reachable(1000);
}

static void **map_page(int flags)
{
    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

NOINLINE static void hold_in_mappings(void)
{
    map_page(MAP_PRIVATE)[9] = reachable(1000);
    map_page(MAP_SHARED)[9] = reachable(1000);
    void **sealed = map_page(MAP_PRIVATE), **own_break = sbrk(4096);
    sealed[9] = reachable(1000);
    mprotect(sealed, 4096, PROT_NONE);
    own_break[9] = reachable(1000);
    void **sparse = mmap(NULL, 64 * 1024 * MIB, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(sparse != MAP_FAILED);
    sparse[4096 * MIB] = reachable(1000);
    putenv(memcpy(reachable(1000), "PATH=/", sizeof "PATH=/"));
}

/* 15 blocks of 1,000 bytes, and 2 more on x86-64, each held in another way. */
static void roots(char **arguments)
{
    (void)arguments;
    pthread_t thread;
    pthread_barrier_init(&all_hold, NULL, 2);
    pthread_create(&thread, NULL, hold_in_thread, NULL);
    pthread_barrier_wait(&all_hold);
#ifdef __x86_64__
    static atomic_int is_held;
    pthread_create(&thread, NULL, hold_in_registers, &is_held);
    while (!is_held)
        sched_yield();
#endif
    /* This thread ends unjoined, so only glibc holds its result. */
    static atomic_int thread_id;
    pthread_create(&thread, NULL, give_result, &thread_id);
    while (!thread_id || tgkill(getpid(), thread_id, 0) == 0)
        usleep(1000);
    CHECK(dlopen("libz.so.1", RTLD_NOW));
    hold_in_mappings();
    global[0] = reachable(1000);
    thread_local_pointer = reachable(1000);
    CHECK(posix_memalign((void **)&global[1], 4096, 1000) == 0);
    *(void **)global[1] = reachable(1000);
    void *volatile on_stack = reachable(1000);
    scrub();
    exit(!on_stack);
}

static void *lose_in_thread(void *argument)
{
    void *volatile local = definite(500);
    thread_local_pointer = definite(500);
    return local ? NULL : argument;
}

NOINLINE static void start_and_join(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, lose_in_thread, definite(500));
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void ended_threads(char **arguments)
{
    (void)arguments;
    start_and_join();
    scrub();
}

/* The only copies lie in dead frames, which exit's own come to cover. */
static void unscrubbed(char **arguments)
{
    (void)arguments;
    void *volatile copies[64];
    copies[0] = definite(40);
    for (int i = 1; i < 64; i++)
        copies[i] = copies[0];
}

/* Every word looks like the header of a chunk. */
static void look_alikes(char **arguments)
{
    (void)arguments;
    static void *volatile blocks[30000];
    unsigned seed = 1;
    for (int i = 0; i < 90000; i++) {
        size_t at = (size_t)rand_r(&seed) % 30000, size = 8 * (size_t)(1 + rand_r(&seed) % 12);
        free(blocks[at]);
        uint64_t *words = blocks[at] = reachable(size);
        for (size_t word = 0; word < size / 8; word++)
            words[word] = 33 + 16 * (uint64_t)(rand_r(&seed) % 5);
    }
}

NOINLINE static void build_server(void)
{
    clients = table_grow(10 * sizeof(struct node *));
    for (int i = 0; i < 100000; i++) {
        struct node *client = client_new(16);
        *client = (struct node){clients[i % 10], read_body(100)};
        clients[i % 10] = client;
    }
    first_owner = second_owner = shared(50000);
}

static void server(char **arguments)
{
    (void)arguments;
    build_server();
    scrub();
}

static void *churn(void *argument)
{
    (void)argument;
    for (;;) {
        void *volatile block = reachable(64);
        block = realloc(block, 5000);
        free(block);
    }
    return NULL;
}

/* It waits in a call that a stop would interrupt. */
static void busy(char **arguments)
{
    pthread_t thread;
    lose();
    scrub();
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, NULL, churn, NULL);
    if (arguments[0])
        build_server();
    int poll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poll, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    announce();
    CHECK(epoll_wait(poll, &event, 1, 600000) == 1);
}

static void forks(char **arguments)
{
    global[0] = reachable(77);
    if (fork() == 0)
        leak_kinds(arguments);
    wait(NULL);
}

static void killed(char **arguments)
{
    (void)arguments;
    raise(SIGKILL);
}

static long resident_bytes(void)
{
    char text[100] = "";
    int file = open("/proc/self/statm", O_RDONLY); /* stdio would stir the heap. */
    CHECK(read(file, text, sizeof text - 1) > 0);
    close(file);
    return strtol(strchr(text, ' '), NULL, 10) * getpagesize();
}

/* A key stays after every so many bodies. Once told to, it says how much malloc_trim returns. */
static void *fragment(void *context)
{
    enum { COUNT = 200000 };
    static void *volatile bodies[COUNT], *volatile keys[COUNT];
    char **arguments = context;
    size_t size = strtoul(arguments[1], NULL, 10), every = strtoul(arguments[2], NULL, 10),
           count = 20000000 / size;
    for (size_t i = 0; i < count; i++) {
        bodies[i] = memset(read_body(size), 1, size);
        keys[i] = every && i % every == every - 1 ? keep_key(32) : NULL;
    }
    for (size_t i = 0; i < count; i++)
        free(bodies[arguments[3] ? count - 1 - i : i]);
    announce();
    wait_for_end_of_input();
    long before = resident_bytes();
    malloc_trim(0);
    long trimmed = resident_bytes();
    for (size_t i = 0; i < count; i++)
        free(keys[i]);
    malloc_trim(0);
    printf("%ld %ld\n", before - trimmed, trimmed - resident_bytes());
    return NULL;
}

static void fragments(char **arguments)
{
    pthread_t thread;
    if (strcmp(arguments[0], "main") == 0)
        fragment(arguments);
    else if (pthread_create(&thread, NULL, fragment, arguments) == 0)
        pthread_join(thread, NULL);
}

SCENARIOS(SCENARIO(leak_kinds), SCENARIO(roots), SCENARIO(ended_threads), SCENARIO(unscrubbed),
          SCENARIO(look_alikes), SCENARIO(server), SCENARIO(busy), SCENARIO(forks),
          SCENARIO(killed), SCENARIO(fragments))
