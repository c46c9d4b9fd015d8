// Scenarios whose regions have known figures. The first argument picks one.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "massline.h"

#define KEPT extern "C" __attribute__((noinline))

static void *volatile sink;

static void *use(void *block)
{
    return sink = block;
}

KEPT void churn(size_t size)
{
    free(use(malloc(size)));
}

KEPT void drop_plan(int *plan)
{
    delete plan; // DROP
    sink = nullptr;
}

KEPT void every_way()
{
    free(use(malloc(10)));
    free(use(calloc(2, 10)));
    free(use(realloc(use(malloc(30)), 40)));
    free(use(aligned_alloc(64, 64)));
    delete static_cast<int *>(use(new int));
    delete[] static_cast<char *>(use(new char[100]));
    free(use(malloc(100000)));
    munmap(mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

KEPT void recurse(int depth)
{
    massline::region guard("recursive");
    void *block = use(malloc(100));
    if (depth > 1)
        recurse(depth - 1);
    free(block);
}

static void known(size_t step_bytes)
{
    for (int round = 0; round < 2000; round++) {
        int *plan = static_cast<int *>(use(new int));
        churn(50); // Outside any region, so the quick paths are in use.
        {
            massline::region guard("clean");
        }
        {
            massline::region guard("every_way");
            every_way();
        }
        massline_enter_region("one_delete");
        if (round == 1900)
            drop_plan(plan);
        massline_leave_region();
        if (round != 1900)
            delete plan;
    }
    for (int round = 0; round < 10; round++) {
        massline::region outer("outer");
        use(malloc(1000));
        massline::region inner("inner");
        use(malloc(round == 5 ? step_bytes : 200)); // STEP
    }
    recurse(3);
    char name[8];
    for (int i = 0; i < 6; i++) {
        snprintf(name, sizeof name, "name%d", i % 2);
        massline::region guard(name);
        if (i % 2)
            churn(8);
    }
    try {
        massline::region guard("thrown");
        throw 1;
    } catch (int) {
    }
    churn(1 << 20);
}

static void threads()
{
    std::atomic<int> done{0};
    std::vector<std::thread> workers;
    for (int i = 1; i <= 4; i++)
        workers.emplace_back([i, &done] {
            for (int round = 0; round < 1000; round++) {
                massline::region guard("request");
                churn(1000 * i);
            }
            done++;
        });
    massline_enter_region("waiting");
    while (done < 4)
        usleep(1000);
    massline_leave_region();
    for (std::thread &worker : workers)
        worker.join();
}

static void figures()
{
    void *earlier = use(malloc(100));
    massline_enter_region("read");
    churn(500);
    free(earlier);
    use(malloc(30));
    massline_visit visit = massline_current_visit();
    massline_leave_region();
    printf("%d %d %zu %zu %td %zu %d\n", visit.is_recorded, visit.is_exact, visit.allocations,
           visit.frees, visit.added_bytes, visit.peak_bytes, massline_current_visit().is_recorded);
}

static void paused()
{
    for (int round = 0; round < 10; round++) {
        if (round == 4)
            massline_start();
        massline::region guard(round < 2 ? "warm_up" : "step");
        if (round < 4)
            churn(10);
    }
}

// Under --sample, a pause has the quick paths chosen anew.
static void interrupted()
{
    for (int round = 0; round < 6000; round++) {
        if (round == 3000) {
            massline_stop();
            massline_start();
        }
        void *earlier = use(malloc(24));
        churn(50);
        massline::region guard("step");
        free(earlier);
        delete static_cast<int *>(use(new int));
        churn(round == 5990 ? 700 : 100);
    }
}

static void forked()
{
    massline::region guard("served");
    churn(10);
    if (fork() == 0) {
        churn(2 << 20);
        exit(0);
    }
    wait(nullptr);
}

// Between the two calls of getpgrp, a trace must show nothing.
static void rounds(int count)
{
    for (int round = 0; round < count; round++) {
        if (round == 1)
            getpgrp();
        massline::region guard("control_step");
    }
    getpgrp();
}

int main(int, char **argv)
{
    std::string scenario = argv[1];
    if (scenario == "known")
        known(argv[2] ? strtoul(argv[2], nullptr, 10) : 5000);
    else if (scenario == "threads")
        threads();
    else if (scenario == "figures")
        figures();
    else if (scenario == "paused")
        paused();
    else if (scenario == "interrupted")
        interrupted();
    else if (scenario == "forked")
        forked();
    else
        rounds(atoi(argv[2]));
}
