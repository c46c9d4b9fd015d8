/* Acts out a plan that plans.py wrote, and keeps books of its own, which are the true figures.
 *
 * The plan is an array of steps in the file argv[1]. Each process keeps its books in the mapped
 * file truth.PID, so they outlive a kill. Every call to the allocator is made under one lock, so
 * threads interleave freely and the books are still exact. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "massline.h"
#include "scenario.h"

enum { SITES = 4, SELECTIONS = 1 << SITES, GROUPS = 64, GROUP_SLOTS = 1 << 19, MOST_STEPS = 4096 };

enum action { FILL, CHURN, RESIZE, RELEASE, LOSE, MAP, THREAD, JOIN, FORK, END, PAUSE, AWAIT };
enum call { BY_MALLOC, BY_CALLOC, BY_MEMALIGN, BY_REALLOC };
enum ending { BY_EXIT, BY_QUICK_EXIT, BY_SIGKILL };

/* THREAD and FORK hand the next `count` steps to the newcomer. END has its kind in `how`.
 * A FORK with `how` is followed by another, and the children run side by side. */
struct step {
    int64_t action, group, site, count, smallest, largest, how;
};

/* A selection is a mask of sites. */
struct books {
    int64_t peaks[SELECTIONS], live[SELECTIONS], calls[SELECTIONS];
    int64_t lost, touched, threads;
};

/* The heap of all processes, in the file run-truth. A parent waits while it has children, so it
 * still has whatever they inherited. The real peak is from `peak` to `most`: the second takes
 * siblings to be all at their own peaks at once. */
struct run_books {
    _Atomic int64_t peak, most, live, live_at_most;
};

struct slot {
    void *block;
    uint32_t size;
    uint16_t site, is_childs;
};

static struct step plan[MOST_STEPS];
static struct books *books;
static struct run_books *run_books;
static int64_t own_bytes, own_peak; /* Without what it inherited. */
static bool is_child;
static struct slot *slots;
static int64_t used[GROUPS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t threads[MOST_STEPS];
static int thread_count;

#define SITE(name)                                                                                 \
    NOINLINE static void *name(enum call call, void *old, size_t size)                             \
    {                                                                                              \
        void *block = NULL;                                                                        \
        __asm__ volatile("" : : "r"(#name));                                                       \
        if (call == BY_MEMALIGN)                                                                   \
            return posix_memalign(&block, 64, size) == 0 ? keep(block) : NULL;                     \
        return keep(call == BY_MALLOC   ? malloc(size)                                             \
                    : call == BY_CALLOC ? calloc(1, size)                                          \
                                        : realloc(old, size));                                     \
    }

SITE(site_0)
SITE(site_1)
SITE(site_2)
SITE(site_3)

static void *map(size_t size, int flags, int file)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

/* A child starts with its parent's blocks, and with none of its history. */
static void open_books(struct books inherited)
{
    char name[32];
    snprintf(name, sizeof name, "truth.%d", (int)getpid());
    int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (ftruncate(file, sizeof *books) != 0)
        abort();
    books = map(sizeof *books, MAP_SHARED, file);
    close(file);
    memcpy(books->live, inherited.live, sizeof books->live);
    memcpy(books->peaks, inherited.live, sizeof books->peaks);
    books->threads = inherited.threads;
}

static void book(uint32_t site, int64_t bytes, int calls)
{
    for (unsigned selection = 1; selection < SELECTIONS; selection++) {
        if (!(selection >> site & 1))
            continue;
        books->calls[selection] += calls;
        if ((books->live[selection] += bytes) > books->peaks[selection])
            books->peaks[selection] = books->live[selection];
    }
}

static void raise_to(_Atomic int64_t *highest, int64_t bytes)
{
    for (int64_t seen = *highest; seen < bytes;)
        if (atomic_compare_exchange_weak(highest, &seen, bytes))
            break;
}

static void book_in_run(int64_t bytes)
{
    own_bytes += bytes;
    raise_to(&run_books->peak, atomic_fetch_add(&run_books->live, bytes) + bytes);
    int64_t rise = own_bytes > own_peak ? own_bytes - own_peak : 0;
    own_peak += rise;
    int64_t added = is_child ? rise : bytes;
    raise_to(&run_books->most, atomic_fetch_add(&run_books->live_at_most, added) + added);
}

static void unbook(const struct slot *slot)
{
    book(slot->site, -(int64_t)slot->size, 0);
    if (slot->is_childs == is_child)
        book_in_run(-(int64_t)slot->size);
}

static uint64_t draw(uint64_t *state, uint64_t count)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state >> 33) % count;
}

static void release(struct slot *slot)
{
    pthread_mutex_lock(&lock);
    unbook(slot);
    free(slot->block);
    *slot = (struct slot){0};
    pthread_mutex_unlock(&lock);
}

static void allocate(struct slot *slot, const struct step *step, uint64_t *state)
{
    static void *(*const sites[SITES])(enum call, void *, size_t) = {site_0, site_1, site_2,
                                                                     site_3};
    size_t size = (size_t)step->smallest + draw(state, step->largest - step->smallest + 1);
    pthread_mutex_lock(&lock);
    unbook(slot);
    void *block = sites[step->site](slot->block ? BY_REALLOC : step->how, slot->block, size);
    if (!block)
        abort();
    /* What an earlier block or the allocator left here could pass for a pointer to a lost block. */
    if (getenv("WIPE_BLOCKS"))
        memset(block, 0, size);
    *slot = (struct slot){block, (uint32_t)size, (uint16_t)step->site, is_child};
    book_in_run((int64_t)size);
    book(slot->site, (int64_t)size, 1);
    pthread_mutex_unlock(&lock);
}

/* Its frame must be gone by the end, with any pointer to a lost block. */
NOINLINE static void act_on_blocks(const struct step *step)
{
    struct slot *group = slots + step->group * GROUP_SLOTS;
    int64_t *count = &used[step->group];
    uint64_t state = (uint64_t)(step - plan);
    for (int64_t i = 0; i < step->count && (step->action == FILL || *count > 0); i++) {
        struct slot *slot = &group[step->action == FILL      ? (*count)++
                                   : step->action >= RELEASE ? --*count
                                                             : (int64_t)draw(&state, *count)];
        if (step->action == LOSE) {
            __atomic_fetch_add(&books->lost, slot->size, __ATOMIC_RELAXED);
            *slot = (struct slot){0};
        }
        if (step->action == RELEASE || step->action == CHURN)
            release(slot);
        if (step->action < RELEASE)
            allocate(slot, step, &state);
    }
}

static void touch_a_mapping(size_t size)
{
    void *memory = keep(memset(map(size, MAP_PRIVATE | MAP_ANONYMOUS, -1), 1, size));
    pthread_mutex_lock(&lock);
    books->touched = (int64_t)size > books->touched ? (int64_t)size : books->touched;
    pthread_mutex_unlock(&lock);
    munmap(memory, size);
}

NOINLINE static void wipe_stack(void)
{
    char room[64 << 10];
    keep(memset(room, 0, sizeof room));
    keep(NULL);
}

static void act(const struct step *step, const struct step *end);

static void *act_in_thread(void *argument)
{
    const struct step *step = argument;
    act(step + 1, step + 1 + step->count);
    return NULL;
}

static void act_in_child(const struct step *step)
{
    struct books inherited = *books;
    if (fork() == 0) {
        is_child = true;
        own_bytes = own_peak = 0;
        open_books(inherited);
        act(step + 1, step + 1 + step->count);
    }
    if (step->how)
        return;
    while (wait(NULL) > 0)
        continue;
    run_books->live_at_most = own_bytes;
}

static void end_process(enum ending how)
{
    book_in_run(-own_bytes);
    wipe_stack();
    if (how == BY_SIGKILL)
        raise(SIGKILL);
    if (how == BY_QUICK_EXIT)
        _exit(0);
    exit(0);
}

static void act(const struct step *step, const struct step *end)
{
    for (; step < end; step += 1 + (step->action == THREAD || step->action == FORK) * step->count) {
        switch (step->action) {
        case MAP:
            touch_a_mapping((size_t)step->largest);
            break;
        case THREAD:
            books->threads++;
            pthread_create(&threads[thread_count++], NULL, act_in_thread, (void *)step);
            break;
        case JOIN:
            while (thread_count > 0)
                pthread_join(threads[--thread_count], NULL);
            break;
        case FORK:
            act_in_child(step);
            break;
        case END:
            end_process(step->how);
            break;
        case PAUSE:
            massline_stop();
            massline_start();
            break;
        case AWAIT:
            announce();
            if (read(STDIN_FILENO, &(char){0}, 1) < 0)
                abort();
            break;
        default:
            act_on_blocks(step);
        }
    }
}

int main(int argc, char **argv)
{
    ssize_t bytes = argc == 2 ? read(open(argv[1], O_RDONLY), plan, sizeof plan) : 0;
    slots =
        map(sizeof *slots * GROUPS * GROUP_SLOTS, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    int file = open("run-truth", O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (ftruncate(file, sizeof *run_books) != 0)
        abort();
    run_books = map(sizeof *run_books, MAP_SHARED, file);
    close(file);
    open_books((struct books){0});
    act(plan, plan + bytes / (ssize_t)sizeof *plan);
    return 1;
}
