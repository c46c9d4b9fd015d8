/* Programs that wait in one system call, and check that it ends as if nobody had stopped them. Each
 * prints its id, and then the id of the thread that waits. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#include "scenario.h"

enum { TOTAL = 1000000, FIRST = 1000, WAIT_MS = 2000 };

static unsigned char sent[TOTAL], received[TOTAL];
static int near_end, far_end;
static const char *call;
static atomic_bool has_cleaned_up;

static bool is(const char *name)
{
    return strcmp(call, name) == 0;
}

static void announce_thread(void)
{
    printf("%d\n", gettid());
    fflush(stdout);
}

static void connect_by_tcp(int ends[2])
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), small = 32 << 10;
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
    CHECK(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0 &&
          getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0 &&
          connect(ends[0], (void *)&address, sizeof address) == 0 &&
          (ends[1] = accept(listener, NULL, NULL)) >= 0);
}

static void open_channel(const char *kind)
{
    int ends[2];
    struct termios raw = {0};
    cfmakeraw(&raw);
    if (strcmp(kind, "pipe") == 0)
        CHECK(pipe(ends) == 0);
    else if (strcmp(kind, "tty") == 0)
        CHECK(openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0);
    else if (strcmp(kind, "tcp") == 0)
        connect_by_tcp(ends);
    else if (strcmp(kind, "datagrams") == 0)
        CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    else
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    far_end = ends[strcmp(kind, "tcp") == 0];
    near_end = ends[strcmp(kind, "tcp") != 0];
    for (size_t i = 0; i < TOTAL; i++)
        sent[i] = (unsigned char)(i % 251);
}

static void note_cleanup(void *unused)
{
    (void)unused;
    has_cleaned_up = true;
}

static ssize_t transfer(void)
{
    unsigned char *data = call[0] == 'r' ? received : sent;
    struct iovec pieces[] = {
        {data, 10}, {data + 10, 0}, {data + 10, TOTAL - 20}, {data + TOTAL - 10, 10}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 4};
    int file = memfd_create("data", 0);
    CHECK(pwrite(file, sent, TOTAL, 0) == TOTAL);
    announce_thread();
    ssize_t count = is("write")      ? write(near_end, data, TOTAL)
                    : is("writev")   ? writev(near_end, pieces, 4)
                    : is("pwritev2") ? pwritev2(near_end, pieces, 4, -1, 0)
                    : is("send")     ? send(near_end, data, TOTAL, 0)
                    : is("sendmsg")  ? sendmsg(near_end, &message, 0)
                    : is("sendfile") ? sendfile(near_end, file, NULL, TOTAL)
                    : is("recv")     ? recv(near_end, data, TOTAL, MSG_WAITALL)
                                     : recvmsg(near_end, &message, MSG_WAITALL);
    CHECK(pieces[2].iov_base == data + 10 && pieces[2].iov_len == TOTAL - 20);
    return count;
}

static void *transfer_in_thread(void *unused)
{
    ssize_t count;
    pthread_cleanup_push(note_cleanup, unused);
    count = transfer();
    pthread_testcancel();
    pthread_cleanup_pop(false);
    return (void *)count;
}

static void do_nothing(int number)
{
    (void)number;
}

/* The arguments are the channel, the call, and what happens to it at the end of input: the other
 * end "serves" it, a "handler" runs, or the thread is "cancelled". */
static void transfers(char **arguments)
{
    pthread_t thread;
    void *result;
    open_channel(arguments[0]);
    call = arguments[1];
    bool receives = call[0] == 'r';
    CHECK(!receives || write(far_end, sent, FIRST) == FIRST);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
    announce();
    CHECK(pthread_create(&thread, NULL, transfer_in_thread, NULL) == 0);
    wait_for_end_of_input();
    CHECK(pthread_tryjoin_np(thread, &result) == EBUSY);
    if (strcmp(arguments[2], "cancelled") == 0) {
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        CHECK(result == PTHREAD_CANCELED && has_cleaned_up);
        return;
    }
    bool is_served = strcmp(arguments[2], "serves") == 0;
    pthread_kill(thread, is_served ? SIGWINCH : SIGUSR1); /* The first is ignored. */
    if (!is_served) {
        CHECK(pthread_join(thread, &result) == 0 && fcntl(far_end, F_SETFL, O_NONBLOCK) == 0);
        CHECK(read(far_end, received, TOTAL) == (ssize_t)result);
        return;
    }
    for (ssize_t done = receives ? FIRST : 0, count; done < TOTAL; done += count)
        CHECK((count = receives ? write(far_end, sent + done, (size_t)(TOTAL - done))
                                : read(far_end, received + done, (size_t)(TOTAL - done))) > 0);
    CHECK(pthread_join(thread, &result) == 0 && (ssize_t)result == TOTAL);
    CHECK(memcmp(sent, received, TOTAL) == 0);
}

enum { DATAGRAMS = 1000, DATAGRAM_SIZE = TOTAL / DATAGRAMS };

static void *transfer_batch(void *unused)
{
    static struct mmsghdr batch[DATAGRAMS];
    static struct iovec pieces[DATAGRAMS];
    bool receives = is("recvmmsg");
    for (size_t i = 0; i < DATAGRAMS; i++) {
        pieces[i] = (struct iovec){(receives ? received : sent) + i * DATAGRAM_SIZE, DATAGRAM_SIZE};
        batch[i].msg_hdr = (struct msghdr){.msg_iov = &pieces[i], .msg_iovlen = 1};
    }
    announce_thread();
    CHECK((receives ? recvmmsg(near_end, batch, DATAGRAMS, 0, NULL)
                    : sendmmsg(near_end, batch, DATAGRAMS, 0)) == DATAGRAMS);
    /* An interrupted recvmmsg leaves the kernel's own code as the error of the next call. */
    CHECK(recv(near_end, &(char){0}, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
    return unused;
}

/* The argument is the call, which has moved some of its datagrams by the end of input. */
static void batches(char **arguments)
{
    pthread_t thread;
    open_channel("datagrams");
    call = arguments[0];
    bool receives = is("recvmmsg");
    CHECK(!receives || write(far_end, sent, DATAGRAM_SIZE) == DATAGRAM_SIZE);
    announce();
    CHECK(pthread_create(&thread, NULL, transfer_batch, NULL) == 0);
    wait_for_end_of_input();
    for (size_t done = receives ? DATAGRAM_SIZE : 0; done < TOTAL; done += DATAGRAM_SIZE)
        CHECK((receives ? write(far_end, sent + done, DATAGRAM_SIZE)
                        : read(far_end, received + done, DATAGRAM_SIZE)) == DATAGRAM_SIZE);
    CHECK(pthread_join(thread, NULL) == 0 && memcmp(sent, received, TOTAL) == 0);
}

static long now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static bool times_out(const char *name)
{
    const struct timespec time = {WAIT_MS / 1000, 0};
    struct timeval coarse = {WAIT_MS / 1000, 0};
    if (strcmp(name, "select") == 0)
        return select(0, NULL, NULL, NULL, &coarse) == 0;
    if (strcmp(name, "ppoll") == 0)
        return ppoll(NULL, 0, &time, NULL) == 0;
    if (strcmp(name, "epoll_pwait2") == 0)
        return epoll_pwait2(epoll_create1(0), &(struct epoll_event){0}, 1, &time, NULL) == 0;
    if (strcmp(name, "sigtimedwait") == 0)
        return sigtimedwait(&(sigset_t){0}, NULL, &time) < 0 && errno == EAGAIN;
    if (strcmp(name, "semtimedop") == 0) {
        int set = semget(IPC_PRIVATE, 1, 0600);
        bool is_right =
            semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &time) < 0 && errno == EAGAIN;
        return semctl(set, 0, IPC_RMID) == 0 && is_right;
    }
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
          setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &coarse, sizeof coarse) == 0);
    return recv(ends[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN;
}

static void *wait_in_thread(void *name)
{
    long start = now_ms();
    if (!times_out(name) || now_ms() - start < WAIT_MS - 20)
        exit((fprintf(stderr, "%s: %ld ms, %m\n", (char *)name, now_ms() - start), 1));
    return NULL;
}

/* A thread for each call that is named. If a time-out began anew with each stop, it would never
 * end. */
static void timeouts(char **arguments)
{
    pthread_t threads[8];
    int count = 0;
    for (; arguments[count]; count++)
        CHECK(pthread_create(&threads[count], NULL, wait_in_thread, arguments[count]) == 0);
    announce();
    while (count > 0)
        pthread_join(threads[--count], NULL);
}

SCENARIOS(SCENARIO(transfers), SCENARIO(batches), SCENARIO(timeouts))
