/* Every system call that the library may make. A test compares this with the code and the manual.
 */
#pragma once

#include <sys/syscall.h>

/* `attach` makes sure that no seccomp filter would kill its target for one of these. */
#define OWN_CALLS_IN_ANY_PROCESS                                                                   \
    SYS_brk, SYS_clock_gettime, SYS_close, SYS_faccessat, SYS_flock, SYS_fstat, SYS_ftruncate,     \
        SYS_futex, SYS_getcwd, SYS_getpid, SYS_getppid, SYS_gettid, SYS_madvise, SYS_membarrier,   \
        SYS_mincore, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_nanosleep,                \
        SYS_newfstatat, SYS_openat, SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_pwrite64, SYS_read, \
        SYS_readlinkat, SYS_recvmsg, SYS_rt_sigprocmask, SYS_sigaltstack, SYS_socketpair,          \
        SYS_symlinkat, SYS_tgkill, SYS_truncate, SYS_unlinkat

/* These belong to the start, to exec, to the helper process, or to hooks that only a preload has.
 */
#define OWN_CALLS_ONLY_WHEN_PRELOADED                                                              \
    SYS_clone, SYS_close_range, SYS_dup3, SYS_execve, SYS_fchownat, SYS_fsetxattr, SYS_getdents64, \
        SYS_geteuid, SYS_getgid, SYS_getuid, SYS_getxattr, SYS_kill, SYS_mkdirat, SYS_mlock2,      \
        SYS_munlock, SYS_pipe2, SYS_rt_sigaction, SYS_statfs, SYS_statx, SYS_wait4, SYS_writev

/* This is made only where the kernel says that no filter is in force, so none has to allow it. */
#define OWN_CALLS_ONLY_WHEN_UNFILTERED SYS_ioctl
