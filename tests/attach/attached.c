/* Programs to attach to. Each prints its id, and ends with its input. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "scenario.h"

ALLOCATOR(before)
ALLOCATOR(kept)
ALLOCATOR(passing)
ALLOCATOR(in_thread)

static void *allocate_in_thread(void *argument)
{
    (void)argument;
    return in_thread(5000);
}

NOINLINE static void between_marks(void (*saved_free)(void *))
{
    for (size_t i = 0; i < 1000; i++) {
        kept(1000 + i);
        saved_free(keep(realloc(passing(50), 200000)));
        free(keep(calloc(3, 7)));
        free(keep(aligned_alloc(64, 640)));
    }
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate_in_thread, NULL) == 0 &&
          pthread_join(thread, NULL) == 0);
    void *(*gzdopen)(int, const char *) = dlsym(dlopen("libz.so.1", RTLD_NOW), "gzdopen");
    CHECK(gzdopen(STDERR_FILENO, "w"));
}

/* One round for each byte of input. */
static void marks(char **arguments)
{
    (void)arguments;
    void (*volatile saved_free)(void *) = free;
    void *old = memset(before(8 * MIB), 1, 8 * MIB);
    announce();
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1; old = NULL) {
        free(old);
        between_marks(saved_free);
        announce();
    }
}

/* No room is left within a jump's reach below the libraries. */
static void crowded(char **arguments)
{
    for (int i = 0; i <= 1024; i++)
        CHECK(mmap(NULL, i < 1024 ? 16 << 10 : (size_t)4096 * MIB, PROT_NONE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    marks(arguments);
}

static void *do_marks(void *arguments)
{
    usleep(10000);
    marks(arguments);
    return NULL;
}

static void headless(char **arguments)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_marks, arguments) == 0);
    pthread_exit(NULL);
}

static atomic_bool is_over;
static atomic_long signals_taken;

static void *allocate_and_check(void *argument)
{
    (void)argument;
    unsigned char *blocks[64] = {0};
    for (unsigned seed = 1; !is_over;) {
        size_t at = (size_t)rand_r(&seed) % 64, size = 16 + (size_t)rand_r(&seed) % 6000;
        CHECK(!blocks[at] || (blocks[at][0] == at && blocks[at][15] == at));
        if (size % 2)
            blocks[at] = realloc(blocks[at], size);
        else
            free(blocks[at]), blocks[at] = size % 4 ? malloc(size) : calloc(1, size);
        memset(blocks[at], (int)at, 16);
        if (seed % 512 == 0)
            usleep(100);
    }
    return NULL;
}

static void *fork_and_check(void *argument)
{
    (void)argument;
    while (!is_over) {
        int status = 0;
        pid_t child = fork();
        if (child == 0)
            _exit(keep(malloc(100)) ? 7 : 1);
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
        usleep(2000);
    }
    return NULL;
}

static void *load_and_check(void *argument)
{
    (void)argument;
    while (!is_over) {
        pthread_t thread;
        void *library = dlopen("libz.so.1", RTLD_NOW), *block;
        CHECK(library && dlsym(library, "gzopen") && dlclose(library) == 0);
        CHECK(pthread_create(&thread, NULL, allocate_in_thread, NULL) == 0 &&
              pthread_join(thread, &block) == 0);
        free(block);
        usleep(1000);
    }
    return NULL;
}

static void count_signal(int number)
{
    (void)number;
    signals_taken++;
}

static void start_signals(void)
{
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
}

static void *end_with_input(void *argument)
{
    (void)argument;
    wait_for_end_of_input();
    is_over = true;
    return NULL;
}

/* The main thread waits for a lock, so it is the others that are borrowed. */
static void busy(char **arguments)
{
    (void)arguments;
    void *(*const routines[])(void *) = {allocate_and_check, fork_and_check, load_and_check,
                                         allocate_and_check, end_with_input};
    pthread_t threads[5];
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    start_signals();
    for (int i = 0; i < 5; i++)
        CHECK(pthread_create(&threads[i], NULL, routines[i], NULL) == 0);
    announce();
    pthread_mutex_lock(&lock);
    while (!is_over)
        pthread_mutex_timedlock(&lock, &(struct timespec){.tv_sec = time(NULL) + 1});
    for (int i = 0; i < 5; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", signals_taken);
}

static void end(int number)
{
    (void)number;
    _exit(0);
}

/* Its only thread never leaves a loop that checks its registers, red zone and errno. */
static void registers(char **arguments)
{
    (void)arguments;
    signal(SIGTERM, end);
    announce();
    errno = 77;
#ifdef __x86_64__
    CHECK(__builtin_cpu_supports("avx2"));
    __asm__ volatile(
        "mov $0x1234567, %%eax; mov %%rax, %%r11; mov %%rax, %%rcx; mov %%rax, -128(%%rsp)\n"
        "vmovq %%rax, %%xmm1; vpbroadcastq %%xmm1, %%ymm1; vmovdqa %%ymm1, %%ymm15\n"
        "1: vextracti128 $1, %%ymm15, %%xmm2; vmovq %%xmm2, %%rdx; cmp %%rdx, %%r11; jne 2f\n"
        "cmp %%rax, %%rcx; jne 2f; cmp -128(%%rsp), %%rax; jne 2f; cmpl $77, (%0); je 1b; 2:"
        :
        : "r"(&errno)
        : "rax", "rcx", "rdx", "r11", "xmm1", "xmm2", "xmm15", "memory");
#endif
    CHECK(false);
}

/* It is hardly ever outside memset. */
static void filling(char **arguments)
{
    (void)arguments;
    unsigned char *block = malloc(64 * MIB);
    signal(SIGTERM, end);
    announce();
    for (unsigned char byte = 0;; byte++) {
        memset(keep(block), byte, 64 * MIB);
        CHECK(((unsigned char *)keep(block))[64 * MIB - 1] == byte);
    }
}

static long now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* It waits for 3 seconds, once. If the time-out began anew with each stop, that would never end. */
static void waits(char **arguments)
{
    int set = epoll_create1(0);
    long start = now_ms();
    announce();
    CHECK((strcmp(arguments[0], "epoll") == 0  ? epoll_wait(set, &(struct epoll_event){0}, 1, 3000)
           : strcmp(arguments[0], "poll") == 0 ? poll(NULL, 0, 3000)
                                               : usleep(3000000)) == 0);
    CHECK(now_ms() - start >= 2990);
}

static void wait_in_handler(int number)
{
    (void)number;
    announce();
    wait_for_end_of_input();
}

static void handler(char **arguments)
{
    (void)arguments;
    signal(SIGUSR1, wait_in_handler);
    raise(SIGUSR1);
}

/* The arguments are a call's number, and "kill" or "fail". */
static void install_filter(char **arguments, bool uses_prctl)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strtoul(arguments[0], NULL, 10), 0, 1),
        BPF_STMT(BPF_RET | BPF_K,
                 arguments[1][0] == 'k' ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {4, filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK((uses_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)
                      : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program)) == 0);
}

static void filtered(char **arguments)
{
    install_filter(arguments, true);
    marks(arguments);
}

/* The rest of the arguments are a command. */
static void filtered_exec(char **arguments)
{
    install_filter(arguments, true);
    execv(arguments[2], arguments + 2);
    CHECK(false);
}

static void *sleep_for_ever(void *argument)
{
    for (;;)
        sleep(1000);
    return argument;
}

/* Installs a filter for each call named, by "prctl" or "syscall", at the first byte of input. */
static void filtered_later(char **arguments)
{
    pthread_t thread;
    /* Since glibc 2.41 fork blocks signals, so the child's SIGCHLD could wake the sleeper, which
     * would then use restart_syscall with or without massline. */
    sigset_t child_signal;
    CHECK(sigemptyset(&child_signal) == 0 && sigaddset(&child_signal, SIGCHLD) == 0);
    CHECK(pthread_sigmask(SIG_BLOCK, &child_signal, NULL) == 0);
    announce();
    CHECK(read(STDIN_FILENO, &(char){0}, 1) == 1);
    for (char **number = arguments + 1; *number; number++)
        install_filter((char *[]){*number, "kill"}, strcmp(arguments[0], "prctl") == 0);
    CHECK(pthread_create(&thread, NULL, sleep_for_ever, NULL) == 0);
    for (int i = 0; i < 200000; i++)
        kept(16);
    int status = -1;
    if (fork() == 0)
        _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(write(STDOUT_FILENO, "\n", 1) == 1);
    wait_for_end_of_input();
}

/* With "taken", it holds the loader's text; else it has yet to ask for it. */
static void loader_error(char **arguments)
{
    CHECK(!dlopen("libno-such-plugin.so", RTLD_NOW));
    const char *text = strcmp(arguments[0], "taken") == 0 ? dlerror() : NULL;
    announce();
    wait_for_end_of_input();
    text = text ? text : dlerror();
    CHECK(text && strncmp(text, "libno-such-plugin.so: ", 22) == 0 && !dlerror());
}

/* Its only thread has been asked to end, and waits where that takes no effect. */
static void being_cancelled(char **arguments)
{
    (void)arguments;
    announce();
    pthread_cancel(pthread_self());
    syscall(SYS_read, STDIN_FILENO, &(char){0}, 1);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    puts("alive");
}

/* The arguments are a resource's number, and its soft limit. */
static void limited(char **arguments)
{
    int resource = (int)strtol(arguments[0], NULL, 10);
    struct rlimit limit;
    CHECK(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = strtoul(arguments[1], NULL, 10);
    CHECK(setrlimit(resource, &limit) == 0);
    announce();
    wait_for_end_of_input();
}

SCENARIOS(SCENARIO(marks), SCENARIO(crowded), SCENARIO(headless), SCENARIO(filling), SCENARIO(busy),
          SCENARIO(registers), SCENARIO(waits), SCENARIO(handler), SCENARIO(filtered),
          SCENARIO(filtered_exec), SCENARIO(filtered_later), SCENARIO(loader_error),
          SCENARIO(being_cancelled), SCENARIO(limited))
