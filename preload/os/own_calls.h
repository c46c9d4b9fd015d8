/* Every system call that the library may make. A test compares this with the code and the manual.
 */
#pragma once

#include <sys/syscall.h>

static const short own_calls[] = {
    SYS_brk,        SYS_clock_gettime, SYS_clone,          SYS_close,       SYS_close_range,
    SYS_dup3,       SYS_execve,        SYS_faccessat,      SYS_flock,       SYS_fstat,
    SYS_ftruncate,  SYS_futex,         SYS_getcwd,         SYS_getdents64,  SYS_geteuid,
    SYS_getgid,     SYS_getpid,        SYS_getppid,        SYS_gettid,      SYS_getuid,
    SYS_getxattr,   SYS_kill,          SYS_madvise,        SYS_membarrier,  SYS_mincore,
    SYS_mlock2,     SYS_mmap,          SYS_mprotect,       SYS_mremap,      SYS_munlock,
    SYS_munmap,     SYS_nanosleep,     SYS_newfstatat,     SYS_openat,      SYS_pipe2,
    SYS_prctl,      SYS_pread64,       SYS_prlimit64,      SYS_pwrite64,    SYS_read,
    SYS_readlinkat, SYS_rt_sigaction,  SYS_rt_sigprocmask, SYS_sigaltstack, SYS_statfs,
    SYS_symlinkat,  SYS_truncate,      SYS_unlinkat,       SYS_recvmsg,     SYS_socketpair,
    SYS_tgkill,     SYS_wait4,         SYS_writev,         SYS_mkdirat,     SYS_fchownat,
    SYS_statx,
};
