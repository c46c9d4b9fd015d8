/* A timer's handler parks a thread that spends nearly all its time in calls about pools, or jumps
 * out of them. The main thread then makes such calls too. */
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "massline.h"

enum { PIECES = 20000, JUMPS = 300, PARKINGS = 4 };

static char busy_pool[PIECES][16], other_pool[PIECES][16];
static sigjmp_buf landing;
static sem_t interrupted, may_go_on;
static volatile int jumps_left, is_over;

static void park(int signal)
{
    (void)signal;
    sem_post(&interrupted);
    sem_wait(&may_go_on);
}

static void jump(int signal)
{
    (void)signal;
    siglongjmp(landing, 1);
}

static void start_timer(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 500}}, NULL);
}

static void *churn(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    massline_pool_clear(busy_pool);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    if (!sigsetjmp(landing, 1))
        sem_post(&interrupted);
    else if (--jumps_left == 0)
        return unused;
    if (jumps_left)
        start_timer();
    while (!is_over) {
        for (int i = 0; i < PIECES; i++)
            massline_pool_alloc(busy_pool, busy_pool[i], 16);
        massline_pool_clear(busy_pool);
    }
    return unused;
}

__attribute__((noinline)) static void carve(int first, int count)
{
    for (int i = first; i < first + count; i++)
        massline_pool_alloc(other_pool, other_pool[i], 16);
}

int main(int count, char **words)
{
    sigset_t timer;
    pthread_t thread;
    jumps_left = count > 1 && strcmp(words[1], "jump") == 0 ? JUMPS : 0;
    int parkings = jumps_left ? 0 : PARKINGS;
    signal(SIGALRM, jumps_left ? jump : park);
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &timer, NULL);
    sem_init(&interrupted, 0, 0);
    sem_init(&may_go_on, 0, 0);
    pthread_create(&thread, NULL, churn, NULL);
    sem_wait(&interrupted);
    for (int i = 0; i < parkings; i++) {
        start_timer();
        sem_wait(&interrupted);
        carve(i * 100, 100);
        sem_post(&may_go_on);
    }
    is_over = parkings > 0;
    pthread_join(thread, NULL);
    carve(parkings * 100, 1000 - parkings * 100);
    return 0;
}
