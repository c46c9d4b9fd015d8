#include "analyzer/attach/inject.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <linux/magic.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "analyzer/patching/lookup.h"
#include "analyzer/proc/process.h"
#include "analyzer/recording/discovery.h"

enum { IDENTIFYING_BYTES = 4096 }; /* The headers, and the build ID. */

bool find_library(struct session *session, struct error *error)
{
    const struct loaded_file *loaded = inferior_attached_library(session->inferior);
    struct elf_file *file = elf_file_open(session->library_path);
    char start[IDENTIFYING_BYTES];
    size_t size = 0;
    const char *image = file ? elf_rawfile(file->elf, &size) : NULL;
    bool is_same =
        size >= sizeof start &&
        remote_read(&session->inferior->remote, loaded->range.start, start, sizeof start) &&
        memcmp(start, image, sizeof start) == 0;
    if (is_same) {
        session->library = loaded->range;
        session->variable = loaded->bias + lookup_export(file, ATTACHMENT_VARIABLE);
        session->function = loaded->bias + lookup_export(file, ATTACHMENT_FUNCTION);
    } else {
        error_set(
            error,
            "another version of massline was attached to process %d, and its library stays there",
            (int)session->inferior->remote.pid);
        error->hint = "use that version, or restart the program";
    }
    elf_file_close(file);
    return is_same;
}

/* The number of the process's descriptor for the library, or -1. */
static int find_descriptor(const struct remote *remote)
{
    char *path = proc_path(remote->pid, "fd"), link[sizeof ATTACHED_LIBRARY_MAPPING];
    DIR *folder = opendir(path);
    int found = -1;
    for (const struct dirent *entry; folder && found < 0 && (entry = readdir(folder));)
        if (readlinkat(dirfd(folder), entry->d_name, link, sizeof link) == sizeof link - 1 &&
            memcmp(link, ATTACHED_LIBRARY_MAPPING, sizeof link - 1) == 0)
            found = (int)strtol(entry->d_name, NULL, 10);
    if (folder)
        closedir(folder);
    free(path);
    return found;
}

/* The process can put any file under that number at any time. So the file is first held without
 * being opened, and only an empty one in memory, which no folder has, is then opened for writing.
 */
static int open_memory_file(const char *path)
{
    struct stat status;
    struct statfs system;
    int held = open(path, O_PATH | O_CLOEXEC), file = -1;
    if (held < 0)
        return -1;
    char *held_path = xasprintf("/proc/self/fd/%d", held);
    errno = EBADF;
    if (fstat(held, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0 &&
        status.st_size == 0 && fstatfs(held, &system) == 0 && system.f_type == TMPFS_MAGIC)
        file = open(held_path, O_WRONLY | O_CLOEXEC);
    free(held_path);
    close(held);
    return file;
}

static bool fill_descriptor(const struct session *session, int number, struct error *error)
{
    char *path = xasprintf("/proc/%d/fd/%d", (int)session->inferior->remote.thread, number);
    int from = open(session->library_path, O_RDONLY | O_CLOEXEC),
        to = from < 0 ? -1 : open_memory_file(path);
    ssize_t count = -1;
    while (to >= 0 && (count = sendfile(to, from, NULL, INT32_MAX)) > 0)
        continue;
    bool is_filled = count == 0 || error_set(error, "cannot copy '%s' into it: %s",
                                             session->library_path, strerror(errno));
    if (to >= 0)
        close(to);
    if (from >= 0)
        close(from);
    free(path);
    return is_filled;
}

bool inject_library(struct session *session, struct remote_caller *caller, struct error *error)
{
    struct inferior *inferior = session->inferior;
    int number = remote_call(caller, inferior->functions[LIBC_MEMFD_CREATE],
                             remote_caller_pass_text(caller, "libmassline.so"), MFD_CLOEXEC)
                     ? find_descriptor(&inferior->remote)
                     : -1;
    if (number < 0)
        return error_set(error, "it has no descriptor to spare, or may not call memfd_create");
    char *name = xasprintf(ATTACHED_LIBRARY_PREFIX "%d", number);
    bool is_filled = fill_descriptor(session, number, error);
    if (is_filled)
        remote_call(caller, inferior->functions[LIBC_DLOPEN], remote_caller_pass_text(caller, name),
                    RTLD_NOW | RTLD_LOCAL);
    /* libc's close would act on a request to cancel the thread. */
    bool is_answered =
        remote_call(caller, inferior->functions[LIBC_SYSCALL], SYS_close, (uintptr_t)number);
    free(name);
    inferior_refresh(inferior);
    if (!is_filled)
        return false;
    if (!is_answered)
        return error_set(error, "its loader stays locked");
    if (inferior_attached_library(inferior))
        return find_library(session, error);
    error_set(error, "it could not load massline's library: it has no /proc, may run no code from "
                     "memory, or has an older glibc than massline was built for");
    error->hint = "mount /proc there, or build massline on that system";
    return false;
}

static bool is_same_file(pid_t thread, const char *name)
{
    char *theirs = xasprintf("/proc/%d/%s", (int)thread, name),
         *ours = concat("/proc/self/", name, NULL);
    struct stat a, b;
    bool is_same = stat(theirs, &a) == 0 && stat(ours, &b) == 0 && a.st_dev == b.st_dev &&
                   a.st_ino == b.st_ino;
    free(theirs);
    free(ours);
    return is_same;
}

static bool sees_what_we_see(pid_t thread)
{
    return is_same_file(thread, "root") && is_same_file(thread, "ns/mnt") &&
           is_same_file(thread, "ns/user") && proc_status_number(thread, "Uid") == (long)geteuid();
}

static bool send_descriptor(int socket, int descriptor)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &descriptor, sizeof descriptor);
    return sendmsg(socket, &message, MSG_DONTWAIT) == 1;
}

bool inject_recording(struct session *session, struct remote_caller *caller,
                      const struct run_plan *plan, struct error *error)
{
    const struct remote *remote = &session->inferior->remote;
    if (sees_what_we_see(remote->thread))
        return true;
    int32_t sockets[3] = {0};
    if (!remote_call(caller, session->function, STEP_OPEN_SOCKETS, 0) ||
        !remote_read(remote, SESSION_FIELD(session, has_sockets), sockets, sizeof sockets) ||
        !sockets[0])
        return error_set(error, "it has no descriptors to spare, or may not make sockets");
    char *path = discovery_path(plan, remote->pid);
    int process = (int)syscall(SYS_pidfd_open, remote->pid, 0),
        socket = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, sockets[2], 0);
    int file = socket < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* The process will write all of the file, which must then not pass for root's own word. */
    uid_t owner = geteuid() == 0 ? (uid_t)proc_status_number(remote->thread, "Uid") : (uid_t)-1;
    bool is_sent =
        (file >= 0 && fchown(file, owner, (gid_t)-1) == 0 && send_descriptor(socket, file)) ||
        error_set(error, "cannot hand '%s' to it: %s", path, strerror(errno));
    const int opened[] = {process, socket, file};
    for (size_t i = 0; i < sizeof opened / sizeof *opened; i++)
        if (opened[i] >= 0)
            close(opened[i]);
    free(path);
    return is_sent;
}
