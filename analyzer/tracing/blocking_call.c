#include "analyzer/tracing/blocking_call.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/major.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "analyzer/proc/process.h"
#include "analyzer/proc/remote.h"
#include "common/system_call.h"

enum {
    NS_PER_MICROSECOND = 1000,
    NS_PER_MS = 1000000,
    NS_PER_SECOND = 1000000000,
    CALL_EPOLL_PWAIT2 = 441,
    LARGEST_TRANSFER_BYTES = 0x7FFF0000, /* The kernel moves about this much in one call. */
    /* A debugger cannot have a thread that is followed, so a longer time-out begins again. */
    LONGEST_FOLLOWED_SECONDS = 5,
};

enum timeout_form {
    NO_TIMEOUT,
    MILLISECONDS,
    TIMESPEC,
    UPDATED_TIMESPEC, /* The kernel writes what is left of these two back, as of the stop. */
    UPDATED_TIMEVAL,
    RECEIVE_TIMEOUT, /* These two are options of the socket that the argument names. */
    SEND_TIMEOUT,
};

/* A BATCH counts messages where the others count bytes. */
enum data_form { NO_DATA, BUFFER, VECTOR, MESSAGE, BATCH, FILE_RANGE, RANDOM_BYTES };

static const struct call_kind {
    short number;
    enum timeout_form timeout;
    int timeout_argument;
    enum data_form data;
    int flags_argument; /* That of the MSG_ flags, or 0. */
    /* The kernel goes on with it by restart_syscall, with its own note of the time-out. */
    bool has_restart_block;
} kinds[] = {
#ifdef SYS_epoll_wait
    {SYS_epoll_wait, .timeout = MILLISECONDS, 3},
    {SYS_select, .timeout = UPDATED_TIMEVAL, 4},
    {SYS_poll, .timeout = MILLISECONDS, 2, .has_restart_block = true},
#endif
    {SYS_epoll_pwait, .timeout = MILLISECONDS, 3},
    {CALL_EPOLL_PWAIT2, .timeout = TIMESPEC, 3},
    {SYS_pselect6, .timeout = UPDATED_TIMESPEC, 4},
    {SYS_ppoll, .timeout = UPDATED_TIMESPEC, 2},
    {SYS_rt_sigtimedwait, .timeout = TIMESPEC, 2},
    {SYS_semop, .timeout = NO_TIMEOUT},
    {SYS_semtimedop, .timeout = TIMESPEC, 3},
    {SYS_io_getevents, .timeout = TIMESPEC, 4},
    {SYS_io_pgetevents, .timeout = TIMESPEC, 4},
    {SYS_io_uring_enter, .timeout = NO_TIMEOUT},
    {SYS_nanosleep, .timeout = TIMESPEC, 0, .has_restart_block = true},
    {SYS_clock_nanosleep, .timeout = TIMESPEC, 2, .has_restart_block = true},
    {SYS_futex, .timeout = TIMESPEC, 3, .has_restart_block = true},
    {SYS_accept, .timeout = RECEIVE_TIMEOUT},
    {SYS_accept4, .timeout = RECEIVE_TIMEOUT},
    {SYS_connect, .timeout = SEND_TIMEOUT},
    {SYS_read, .timeout = RECEIVE_TIMEOUT, .data = BUFFER},
    {SYS_readv, .timeout = RECEIVE_TIMEOUT, .data = VECTOR},
    {SYS_pread64, .timeout = RECEIVE_TIMEOUT, .data = BUFFER},
    {SYS_preadv, .timeout = RECEIVE_TIMEOUT, .data = VECTOR},
    {SYS_preadv2, .timeout = RECEIVE_TIMEOUT, .data = VECTOR},
    {SYS_recvfrom, .timeout = RECEIVE_TIMEOUT, .data = BUFFER, 3},
    {SYS_recvmsg, .timeout = RECEIVE_TIMEOUT, .data = MESSAGE, 2},
    {SYS_recvmmsg, .timeout = RECEIVE_TIMEOUT, .data = BATCH, 3},
    {SYS_write, .timeout = SEND_TIMEOUT, .data = BUFFER},
    {SYS_writev, .timeout = SEND_TIMEOUT, .data = VECTOR},
    {SYS_pwritev2, .timeout = SEND_TIMEOUT, .data = VECTOR},
    {SYS_sendto, .timeout = SEND_TIMEOUT, .data = BUFFER, 3},
    {SYS_sendmsg, .timeout = SEND_TIMEOUT, .data = MESSAGE, 2},
    {SYS_sendmmsg, .timeout = SEND_TIMEOUT, .data = BATCH, 3},
    {SYS_sendfile, .timeout = SEND_TIMEOUT, .data = FILE_RANGE},
    {SYS_splice, .timeout = NO_TIMEOUT},
    {SYS_getrandom, .timeout = NO_TIMEOUT, .data = RANDOM_BYTES},
};

static const struct call_kind *kind_of(const struct call *call)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (kinds[i].number == call->number)
            return &kinds[i];
    return NULL;
}

static bool is_on_descriptor(const struct call_kind *kind)
{
    return kind->timeout == RECEIVE_TIMEOUT || kind->timeout == SEND_TIMEOUT;
}

static uint64_t message_flags(const struct call *call)
{
    if (call->number == SYS_preadv2 || call->number == SYS_pwritev2)
        return call->arguments[5] & RWF_NOWAIT ? MSG_DONTWAIT : 0;
    int argument = kind_of(call)->flags_argument;
    return argument ? call->arguments[argument] : 0;
}

/* The thread's memory and descriptors. */

static bool read_memory(pid_t thread, uintptr_t address, void *into, size_t size)
{
    return remote_read(&(struct remote){.thread = thread}, address, into, size);
}

/* Unlike process_vm_writev, this makes a stack grow. The size is in whole words. */
static bool write_memory(pid_t thread, uintptr_t address, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, thread, address + at, word) != 0)
            return false;
    }
    return true;
}

static uintptr_t scratch_address(const struct registers *registers)
{
    return registers->stack_pointer - red_zone_bytes - CALL_SCRATCH_BYTES;
}

struct descriptor {
    struct stat file;
    char protocol[32]; /* A socket's. */
};

static struct descriptor describe_descriptor(pid_t thread, int number)
{
    struct descriptor descriptor = {0};
    char *path = xasprintf("/proc/%d/fd/%d", (int)thread, number);
    if (stat(path, &descriptor.file) == 0 && S_ISSOCK(descriptor.file.st_mode))
        getxattr(path, "system.sockprotoname", descriptor.protocol, sizeof descriptor.protocol - 1);
    free(path);
    return descriptor;
}

static bool is_nonblocking(pid_t thread, int number)
{
    char *name = xasprintf("fdinfo/%d", number), *text = proc_text(thread, name);
    const char *flags = strstr(text, "flags:");
    bool is_set = !flags || strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK;
    free(text);
    free(name);
    return is_set;
}

/* Returns a duplicate, or -1 if that is no socket or the kernel refuses. */
static int duplicate_socket(pid_t thread, int number)
{
    if (!S_ISSOCK(describe_descriptor(thread, number).file.st_mode))
        return -1;
    int process = (int)syscall(SYS_pidfd_open, proc_status_number(thread, "Tgid"), 0);
    if (process < 0)
        return -1;
    int socket = (int)syscall(SYS_pidfd_getfd, process, number, 0);
    close(process);
    return socket;
}

static int socket_events(pid_t thread, int number)
{
    struct pollfd socket = {.fd = duplicate_socket(thread, number), POLLRDHUP};
    if (socket.fd < 0)
        return 0;
    poll(&socket, 1, 0);
    close(socket.fd);
    return socket.revents;
}

/* Time-outs. */

static bool is_relative(const struct call *call)
{
    if (call->number == SYS_futex)
        return ((int)call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
    clockid_t clock = (clockid_t)call->arguments[0];
    return call->number != SYS_clock_nanosleep ||
           (!(call->arguments[1] & TIMER_ABSTIME) &&
            (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC));
}

/* 0 if there is none. */
static uint64_t read_timeout_ns(pid_t thread, const struct call *call)
{
    const struct call_kind *kind = kind_of(call);
    uint64_t argument = call->arguments[kind->timeout_argument];
    if (kind->timeout == NO_TIMEOUT || !is_relative(call))
        return 0;
    if (kind->timeout == MILLISECONDS)
        return (int)argument > 0 ? (uint64_t)(int)argument * NS_PER_MS : 0;
    long time[2] = {0}; /* A timespec and a timeval differ only in their unit. */
    int socket = is_on_descriptor(kind) ? duplicate_socket(thread, (int)argument) : -1;
    if (socket >= 0) {
        getsockopt(socket, SOL_SOCKET, kind->timeout == SEND_TIMEOUT ? SO_SNDTIMEO : SO_RCVTIMEO,
                   time, &(socklen_t){sizeof time});
        close(socket);
    } else if (!is_on_descriptor(kind) && argument) {
        read_memory(thread, argument, time, sizeof time);
    }
    uint64_t unit_ns = socket >= 0 || kind->timeout == UPDATED_TIMEVAL ? NS_PER_MICROSECOND : 1;
    return time[0] >= 0 && time[0] < INT32_MAX
               ? (uint64_t)time[0] * NS_PER_SECOND + (uint64_t)time[1] * unit_ns
               : 0;
}

static double scheduler_figure(pid_t thread, const char *key)
{
    char *text = proc_text(thread, "sched");
    double figure = proc_field(text, key);
    free(text);
    return figure;
}

/* Each processor's scheduler has its own clock, which only a thread that runs there can read. */
static double scheduler_time_ms(int processor)
{
    cpu_set_t before, only = {0};
    CPU_SET(processor, &only);
    if (sched_getaffinity(0, sizeof before, &before) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0)
        return -1;
    double time_ms = scheduler_figure(gettid(), "se.exec_start");
    sched_setaffinity(0, sizeof before, &before);
    return time_ms;
}

/* The kernel does not tell what is left of a time-out, but its scheduler knows when the thread last
 * ran. The result is never too early. */
static uint64_t asleep_since_ns(pid_t thread)
{
    double then_ms = scheduler_figure(thread, "se.exec_start");
    struct process_state state;
    int processor = process_read_state(thread, &state) ? state.processor : -1;
    double now_ms = processor >= 0 && processor < CPU_SETSIZE ? scheduler_time_ms(processor) : -1;
    bool is_known = then_ms > 0 && now_ms > then_ms && proc_state(thread) == 'S';
    return monotonic_ns() - (is_known ? (uint64_t)((now_ms - then_ms) * NS_PER_MS) : 0);
}

/* A seccomp filter that lists the program's calls may well kill it for restart_syscall. */
static bool is_left_to_kernel(pid_t thread, const struct call_kind *kind)
{
    return kind->has_restart_block && proc_status_number(thread, "Seccomp") <= 0;
}

static bool is_updated(const struct call_kind *kind)
{
    return kind->timeout == UPDATED_TIMESPEC || kind->timeout == UPDATED_TIMEVAL;
}

void call_shorten_timeout(pid_t thread, struct registers *registers,
                          const struct blocking_call *blocking)
{
    if (!blocking->deadline_ns || blocking->is_unfinished)
        return;
    struct call call = blocking->call;
    const struct call_kind *kind = kind_of(&call);
    uint64_t now_ns = monotonic_ns(), *argument = &call.arguments[kind->timeout_argument],
             left_ns = blocking->deadline_ns > now_ns ? blocking->deadline_ns - now_ns : 0;
    long time[2] = {(long)(left_ns / NS_PER_SECOND), (long)(left_ns % NS_PER_SECOND)};
    if (kind->timeout == UPDATED_TIMEVAL)
        time[1] /= NS_PER_MICROSECOND;
    if (is_updated(kind)) {
        write_memory(thread, *argument, time, sizeof time);
        return;
    }
    *argument = kind->timeout == MILLISECONDS ? (left_ns + NS_PER_MS - 1) / NS_PER_MS
                                              : scratch_address(registers);
    if (kind->timeout == MILLISECONDS || write_memory(thread, *argument, time, sizeof time))
        registers_repeat_call(thread, registers, &call);
}

/* Transfers. */

struct pieces {
    struct msghdr message; /* For any form; its addresses are the thread's. */
    struct iovec list[IOV_MAX];
};

static bool read_pieces(pid_t thread, const struct call *call, struct pieces *pieces)
{
    struct msghdr *message = &pieces->message;
    *message = (struct msghdr){.msg_iov = (struct iovec *)call->arguments[1],
                               .msg_iovlen = call->arguments[2]};
    return (kind_of(call)->data == VECTOR ||
            read_memory(thread, call->arguments[1], message, sizeof *message)) &&
           message->msg_iovlen <= IOV_MAX &&
           read_memory(thread, (uintptr_t)message->msg_iov, pieces->list,
                       message->msg_iovlen * sizeof *pieces->list);
}

static uint64_t requested_bytes(pid_t thread, const struct call *call)
{
    enum data_form form = kind_of(call)->data;
    if (form == BATCH)
        return call->number == SYS_sendmmsg && (unsigned)call->arguments[2] > IOV_MAX
                   ? IOV_MAX
                   : (unsigned)call->arguments[2];
    uint64_t total = form == BUFFER         ? call->arguments[2]
                     : form == FILE_RANGE   ? call->arguments[3]
                     : form == RANDOM_BYTES ? call->arguments[1]
                                            : 0;
    struct pieces pieces;
    if ((form == VECTOR || form == MESSAGE) && read_pieces(thread, call, &pieces))
        for (size_t i = 0; i < pieces.message.msg_iovlen; i++)
            total += pieces.list[i].iov_len;
    return total < LARGEST_TRANSFER_BYTES ? total : LARGEST_TRANSFER_BYTES;
}

static bool is_stream(const struct descriptor *descriptor)
{
    return strstr(descriptor->protocol, "TCP") || strcmp(descriptor->protocol, "UNIX-STREAM") == 0;
}

/* The kernel writes back what is left of this time-out. */
static bool receives_whole_batch(pid_t thread, const struct call *call)
{
    struct timespec left = {.tv_sec = 1};
    if (call->arguments[4])
        read_memory(thread, call->arguments[4], &left, sizeof left);
    return !(message_flags(call) & (MSG_WAITFORONE | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) &&
           (left.tv_sec || left.tv_nsec);
}

/* True if only a signal, an error or the data's end makes this call return short. */
static bool moves_all(pid_t thread, const struct call *call)
{
    const struct call_kind *kind = kind_of(call);
    if (kind->data == RANDOM_BYTES)
        return true;
    int number = (int)call->arguments[0];
    struct descriptor descriptor = describe_descriptor(thread, number);
    mode_t mode = descriptor.file.st_mode;
    if (message_flags(call) & MSG_DONTWAIT || is_nonblocking(thread, number))
        return false;
    /* Asking a broken socket again would use up its error, which is for the program's next call. */
    int events = socket_events(thread, number);
    if (events & POLLHUP && events & POLLERR)
        return false;
    /* A peek at a stream that has ended would return the same count for ever. */
    if (message_flags(call) & MSG_PEEK &&
        (!strstr(descriptor.protocol, "TCP") || events & POLLRDHUP))
        return false;
    /* On a stream, the last message that was counted may be only half done. */
    if (kind->data == BATCH)
        return !is_stream(&descriptor) &&
               (call->number == SYS_sendmmsg || receives_whole_batch(thread, call));
    if (kind->data == FILE_RANGE)
        return !S_ISFIFO(mode); /* A pipe takes only what fits. */
    if (kind->timeout == SEND_TIMEOUT)
        return S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode);
    if (S_ISCHR(mode)) /* /dev/zero or /dev/urandom; the kernel's log gives a line at a time. */
        return major(descriptor.file.st_rdev) == MEM_MAJOR && minor(descriptor.file.st_rdev) < 11;
    return message_flags(call) & MSG_WAITALL && is_stream(&descriptor);
}

/* The program's own list is left alone. A piece that is half done is asked for by itself. */
static bool skip_done_pieces(pid_t thread, uintptr_t scratch, const struct blocking_call *blocking,
                             struct call *rest)
{
    struct pieces pieces;
    struct msghdr *message = &pieces.message;
    if (!read_pieces(thread, rest, &pieces))
        return false;
    struct iovec *piece = pieces.list;
    uint64_t done = blocking->done_bytes;
    for (; message->msg_iovlen > 0 && done >= piece->iov_len; message->msg_iovlen--) {
        done -= piece++->iov_len;
        message->msg_iov++;
    }
    if (done > 0 && message->msg_iovlen > 0) {
        *piece = (struct iovec){(char *)piece->iov_base + done, piece->iov_len - done};
        message->msg_iov = (struct iovec *)(scratch + sizeof *message);
        message->msg_iovlen = 1;
        if (!write_memory(thread, (uintptr_t)message->msg_iov, piece, sizeof *piece))
            return false;
    }
    if (kind_of(rest)->data == VECTOR) {
        rest->arguments[1] = (uintptr_t)message->msg_iov;
        rest->arguments[2] = message->msg_iovlen;
        return true;
    }
    /* The address and control messages that were sent have gone with the first bytes. */
    message->msg_name = NULL;
    message->msg_namelen = 0;
    message->msg_controllen = blocking->control_bytes;
    rest->arguments[1] = scratch;
    return write_memory(thread, scratch, message, sizeof *message);
}

static bool skip_done_bytes(pid_t thread, uintptr_t scratch, const struct blocking_call *blocking,
                            struct call *rest)
{
    const struct call_kind *kind = kind_of(rest);
    uint64_t done = blocking->done_bytes;
    if (kind->flags_argument)
        rest->arguments[kind->flags_argument] &= ~(uint64_t)MSG_FASTOPEN;
    if (message_flags(rest) & MSG_PEEK)
        return true; /* It has taken nothing, and starts again. */
    if (kind->data == VECTOR || kind->data == MESSAGE)
        return skip_done_pieces(thread, scratch, blocking, rest);
    int count = kind->data == RANDOM_BYTES ? 1 : kind->data == FILE_RANGE ? 3 : 2;
    rest->arguments[count] -= done;
    if (kind->data != FILE_RANGE)
        rest->arguments[count - 1] += done * (kind->data == BATCH ? sizeof(struct mmsghdr) : 1);
    return true;
}

/* Gives the program the control messages that came with the rest. True if they are descriptors,
 * after which the kernel reads no further. */
static bool pass_on_control(pid_t thread, uintptr_t scratch, const struct blocking_call *blocking)
{
    struct msghdr rest;
    struct cmsghdr first = {0};
    size_t start = offsetof(struct msghdr, msg_controllen);
    if (!read_memory(thread, scratch, &rest, sizeof rest) || rest.msg_controllen == 0)
        return false;
    write_memory(thread, blocking->call.arguments[1] + start, (char *)&rest + start,
                 sizeof rest - start);
    read_memory(thread, (uintptr_t)rest.msg_control, &first, sizeof first);
    return first.cmsg_level == SOL_SOCKET && first.cmsg_type == SCM_RIGHTS;
}

/* The stop. */

struct observation call_observe(pid_t thread)
{
    struct observation seen = {.switches = proc_status_number(thread, "voluntary_ctxt_switches")};
    struct call *call = &seen.call.call;
    char *text = proc_text(thread, "syscall"), *at = text;
    call->number = *text >= '0' && *text <= '9' ? strtol(text, &at, 10) : -1;
    for (int i = 0; i < CALL_ARGUMENTS; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    seen.call.stack_pointer = strtoull(at, &at, 16);
    seen.call.program_counter = strtoull(at, &at, 16);
    free(text);
    const struct call_kind *kind = kind_of(call);
    if (!kind || is_updated(kind) || is_left_to_kernel(thread, kind))
        return seen;
    uint64_t timeout_ns = read_timeout_ns(thread, call);
    seen.deadline_ns = timeout_ns ? asleep_since_ns(thread) + timeout_ns : 0;
    if (call->number == SYS_recvmsg)
        read_memory(thread, call->arguments[1] + offsetof(struct msghdr, msg_controllen),
                    &seen.control_bytes, sizeof seen.control_bytes);
    return seen;
}

static bool is_interruption(long result)
{
    return result == -EINTR || is_restart_code(result);
}

static bool has_control_buffer(pid_t thread, const struct call *call)
{
    struct msghdr message = {0};
    if (call->number == SYS_recvmsg)
        read_memory(thread, call->arguments[1], &message, sizeof message);
    return message.msg_control != NULL;
}

static uint64_t find_deadline_ns(pid_t thread, const struct call *call,
                                 const struct observation *observation)
{
    if (observation && observation->deadline_ns)
        return observation->deadline_ns;
    uint64_t timeout_ns = read_timeout_ns(thread, call);
    return timeout_ns ? monotonic_ns() + timeout_ns : 0;
}

struct blocking_call call_examine(pid_t thread, struct registers *registers,
                                  const struct observation *observation, struct address_range libc)
{
    /* The stop is one more switch. With any other, the thread has been awake meanwhile. */
    if (!kind_of(&observation->call.call) ||
        proc_status_number(thread, "voluntary_ctxt_switches") > observation->switches + 1)
        observation = NULL;
    struct blocking_call blocking = {0};
    const struct call *call = &blocking.call;
    const struct call_kind *kind =
        registers_find_call(registers, observation ? &observation->call : NULL, &blocking.call)
            ? kind_of(call)
            : NULL;
    long result = registers_result(registers);
    if (!kind || (result <= 0 && !is_interruption(result)) || is_left_to_kernel(thread, kind))
        return blocking;
    if (observation && memcmp(call, &observation->call.call, sizeof *call) != 0)
        observation = NULL;
    blocking.control_bytes = observation ? observation->control_bytes : 0;
    blocking.total_bytes = requested_bytes(thread, call);
    if (result > 0) {
        blocking.done_bytes = (uint64_t)result;
        blocking.is_unfinished = blocking.done_bytes < blocking.total_bytes &&
                                 (blocking.control_bytes || !has_control_buffer(thread, call)) &&
                                 moves_all(thread, call);
        blocking.deadline_ns =
            blocking.is_unfinished ? find_deadline_ns(thread, call, observation) : 0;
        return blocking;
    }
    if (result == -EINTR || kind->has_restart_block)
        registers_repeat_call(thread, registers, call);
    uint64_t deadline_ns = find_deadline_ns(thread, call, observation);
    /* A connect that is repeated would time out with another error. */
    blocking.is_unfinished =
        deadline_ns && is_on_descriptor(kind) &&
        (deadline_ns < monotonic_ns() + (uint64_t)LONGEST_FOLLOWED_SECONDS * NS_PER_SECOND ||
         call->number == SYS_connect);
    if (blocking.is_unfinished || is_updated(kind) ||
        (!is_on_descriptor(kind) && range_holds(libc, registers->program_counter)))
        blocking.deadline_ns = deadline_ns;
    return blocking;
}

/* Finishing. */

static void finish(pid_t thread, struct registers *registers, struct blocking_call *blocking,
                   long result_if_empty)
{
    registers_end_call(thread, registers, &blocking->call,
                       blocking->done_bytes ? (long)blocking->done_bytes : result_if_empty);
    blocking->is_unfinished = false;
    blocking->deadline_ns = 0;
}

bool call_resume(pid_t thread, const struct registers *registers, struct blocking_call *blocking)
{
    struct call rest = blocking->call;
    if ((blocking->done_bytes == 0 ||
         skip_done_bytes(thread, scratch_address(registers), blocking, &rest)) &&
        registers_enter_call(thread, registers, &rest))
        return true;
    *blocking = (struct blocking_call){0};
    return false;
}

static long timeout_error(pid_t thread, const struct call *call)
{
    return call->number == SYS_connect &&
                   !strstr(describe_descriptor(thread, (int)call->arguments[0]).protocol, "UNIX")
               ? -EINPROGRESS
               : -EAGAIN;
}

void call_add_result(pid_t thread, struct registers *registers, struct blocking_call *blocking,
                     long result)
{
    const struct call *call = &blocking->call;
    bool is_peek = message_flags(call) & MSG_PEEK, is_over = !is_interruption(result);
    if (result > 0 && kind_of(call)->data != NO_DATA) {
        bool has_descriptors = blocking->control_bytes && blocking->done_bytes && !is_peek &&
                               pass_on_control(thread, scratch_address(registers), blocking);
        /* The first bytes came with the program's own header, which cannot be used again. */
        bool has_used_control = !blocking->done_bytes && has_control_buffer(thread, call);
        blocking->done_bytes = (is_peek ? 0 : blocking->done_bytes) + (uint64_t)result;
        is_over = blocking->done_bytes >= blocking->total_bytes || has_descriptors ||
                  has_used_control || !moves_all(thread, call);
        if (kind_of(call)->timeout == SEND_TIMEOUT || kind_of(call)->data == BATCH)
            blocking->deadline_ns = 0; /* Some protocols give each piece the whole time-out. */
    }
    if (is_over)
        finish(thread, registers, blocking, result);
    else if (blocking->deadline_ns && monotonic_ns() >= blocking->deadline_ns)
        finish(thread, registers, blocking, timeout_error(thread, call));
    else if (blocking->done_bytes)
        registers_end_call(thread, registers, call, (long)blocking->done_bytes);
    else
        registers_repeat_call(thread, registers, call);
}

void call_interrupt(pid_t thread, struct registers *registers, struct blocking_call *blocking)
{
    finish(thread, registers, blocking, -EINTR);
}
