/* Unusual control flow: signals, cancellation, fibers, generated code, sandboxes.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "scenario.h"

ALLOCATOR(before)
ALLOCATOR(during)
ALLOCATOR(after)

NOINLINE static void *by_many_stacks(int depth)
{
    if (depth == 0)
        return keep(during(100));
    keep(by_many_stacks(depth - 1));
    return keep(by_many_stacks(depth - 1));
}

/* With a page below that faults. */
static char *guarded_stack(size_t size)
{
    size_t page = (size_t)getpagesize();
    char *start = mmap(NULL, size + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(start + page, size, PROT_READ | PROT_WRITE) == 0);
    return start + page;
}

static void allocate_in_handler(int number)
{
    keep(during((size_t)number));
}

static void in_handler(char **arguments)
{
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + 4096;
    sigaltstack(&(stack_t){.ss_sp = guarded_stack(size), .ss_size = size}, NULL);
    struct sigaction action = {.sa_handler = allocate_in_handler,
                               .sa_flags = arguments[0] ? SA_ONSTACK : 0};
    sigaction(SIGUSR1, &action, NULL);
    for (int i = 0; i < 100; i++)
        raise(SIGUSR1);
}

static volatile sig_atomic_t interruptions, jumps;
static sigjmp_buf landing;

static bool interrupted_libc(const ucontext_t *context)
{
#if defined(__x86_64__)
    void *address = (void *)context->uc_mcontext.gregs[REG_RIP];
#else
    void *address = (void *)context->uc_mcontext.pc;
#endif
    struct dl_find_object object;
    return _dl_find_object(address, &object) == 0 &&
           strstr(object.dlfo_link_map->l_name, "libc.so");
}

/* glibc must survive this as well: so no jump leaves it, and these sizes come from its cache. */
static void interrupt(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    interruptions++;
    if (!jumps)
        free(during(500));
    else if (!interrupted_libc(context))
        siglongjmp(landing, 1);
}

static void signal_storm(char **arguments)
{
    free(during(500));
    free(before(24));
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO},
              NULL);
    jumps = arguments[0] != NULL;
    if (!sigsetjmp(landing, 1))
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (interruptions < 500)
        free(jumps ? realloc(keep(NULL), 0) : before(24));
    signal(SIGALRM, SIG_IGN);
    after(1234);
    printf("%d\n", interruptions);
}

static void clean_up(void *unused)
{
    (void)unused;
    after(10);
}

static void *allocate_while_cancelled(void *unused)
{
    pthread_cleanup_push(clean_up, NULL);
    pthread_cancel(pthread_self());
    by_many_stacks(10); /* No hook may be a cancellation point. */
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return unused;
}

static void cancelled(char **arguments)
{
    (void)arguments;
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, allocate_while_cancelled, NULL);
        CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
}

static ucontext_t scheduler, fiber;

static void run_fiber(void)
{
    by_many_stacks(3);
    swapcontext(&fiber, &scheduler);
    CHECK(!before((size_t)1 << 60));
    free(after(2 * MIB));
}

/* BYTES: each fiber has a new stack of that size, which is unmapped afterwards. */
static void fibers(char **arguments)
{
    size_t size = (size_t)atoi(arguments[0]);
    for (int i = 0; i < 50; i++) {
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = guarded_stack(size), .ss_size = size};
        fiber.uc_link = &scheduler;
        makecontext(&fiber, run_fiber, 0);
        swapcontext(&scheduler, &fiber);
        before(1);
        swapcontext(&scheduler, &fiber);
        munmap(fiber.uc_stack.ss_sp, size);
    }
}

#if defined(__x86_64__)
/* Each calls its second argument with its first. Their unwind tables are false. */
void *lies_about_size(size_t size, void *(*function)(size_t));
void *lies_about_base(size_t size, void *(*function)(size_t));
void *lies_by_expression(size_t size, void *(*function)(size_t));
#define LIAR(name, lie)                                                                            \
    __asm__(".text\n" #name ": .cfi_startproc\n push %rbp\n mov $0x1000, %ebp\n" lie               \
            "\n call *%rsi\n pop %rbp\n ret\n .cfi_endproc")
LIAR(lies_about_size, ".cfi_def_cfa_offset 200000");
LIAR(lies_about_base, ".cfi_def_cfa %rbp, 16");
LIAR(lies_by_expression, ".cfi_escape 0x0f, 3, 0x76, 8, 0x06");

static void strange_code(char **arguments)
{
    (void)arguments;
    /* push %rax; call *%rsi; pop %rcx; ret */
    static const unsigned char code[] = {0x50, 0xFF, 0xD6, 0x59, 0xC3};
    void *page = memcpy(guarded_stack(4096), code, sizeof code);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    ((__typeof__(lies_about_size) *)page)(1, during);
    lies_about_size(10, during);
    lies_about_base(100, during);
    lies_by_expression(1000, during);
    after(5);
}
#else
static void strange_code(char **arguments)
{
    (void)arguments;
    abort();
}
#endif

/* Every descriptor becomes the program's own file, which must stay empty. */
static void reuse_descriptors(char **arguments)
{
    before(100);
    close_range(0, ~0U, 0);
    for (int i = 0; i < 20; i++)
        CHECK(open(arguments[0], O_RDWR | O_CREAT, 0600) == i);
    CHECK(chdir("/") == 0);
    by_many_stacks(15);
}

static void use_every_descriptor(char **arguments)
{
    (void)arguments;
    while (dup(STDIN_FILENO) >= 0)
        continue;
    by_many_stacks(15);
}

static void *allocate_in_thread(void *unused)
{
    by_many_stacks(14);
    return unused;
}

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Only what malloc and threads need themselves. */
static void filtered(char **arguments)
{
    (void)arguments;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(mremap),
        ALLOW(madvise),
        ALLOW(mprotect),
        ALLOW(futex),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigaction),
        ALLOW(clock_gettime),
        ALLOW(clone3),
        ALLOW(set_robust_list),
        ALLOW(rseq),
        ALLOW(exit),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    before(100);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    pthread_t thread;
    pthread_create(&thread, NULL, allocate_in_thread, NULL);
    by_many_stacks(14);
    pthread_join(thread, NULL);
    CHECK(!before((size_t)1 << 60));
}

static void strictly_confined(char **arguments)
{
    (void)arguments;
    before(100);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    by_many_stacks(5);
    syscall(SYS_exit, 0);
}

/* A little of all that makes the recorder call the kernel. */
static void assorted(char **arguments)
{
    errno = EDOM;
    (void)arguments;
    signal(SIGUSR1, allocate_in_handler);
    raise(SIGUSR1);
    by_many_stacks(14);
    pthread_t thread;
    CHECK(!before((size_t)1 << 60) && errno == ENOMEM);
    errno = EDOM;
    free(after(3 * MIB));
    CHECK(errno == EDOM);
    pthread_create(&thread, NULL, allocate_in_thread, NULL);
    pthread_join(thread, NULL);
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        after(2 * MIB);
        execl("/bin/sh", "sh", "-c", "kill -9 $$", NULL);
    }
    CHECK(waitpid(child, &status, 0) == child && status == SIGKILL);
    puts("done");
}

SCENARIOS(SCENARIO(in_handler), SCENARIO(signal_storm), SCENARIO(cancelled), SCENARIO(fibers),
          SCENARIO(strange_code), SCENARIO(reuse_descriptors), SCENARIO(use_every_descriptor),
          SCENARIO(filtered), SCENARIO(strictly_confined), SCENARIO(assorted))
