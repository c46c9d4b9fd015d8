#include "common/recording_place.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "common/system_call.h"

static const char prefix[] = "massline.", suffix[] = ".rec";

const char *recording_name(char name[RECORDING_NAME_SIZE], const char *run_id, int64_t pid,
                           int repeat)
{
    struct bounded_text text = bounded_start(name, RECORDING_NAME_SIZE);
    bounded_add(&text, prefix);
    bounded_add(&text, run_id);
    bounded_add(&text, ".");
    if (pid == RECORDING_OF_ANY_PROCESS)
        bounded_add(&text, "*");
    else
        bounded_add_integer(&text, pid);
    if (repeat > 0)
        bounded_add_integer(&text, -repeat);
    bounded_add(&text, suffix);
    return name;
}

bool is_recording_name(const char *name, const char *run_id)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const char *id = name + strlen(prefix);
    size_t id_length = strspn(id, "0123456789abcdef");
    if (id_length == 0 || id[id_length] != '.' ||
        (run_id && (strlen(run_id) != id_length || memcmp(id, run_id, id_length) != 0)))
        return false;
    const char *pid = id + id_length + 1;
    size_t pid_length = strspn(pid, "0123456789-");
    return pid_length > 0 && strcmp(pid + pid_length, suffix) == 0;
}

/* On a network, a page fault inside malloc could wait for the server, and files may not be sparse.
 * Btrfs and ZFS copy a page on every write, so a full disk there raises SIGBUS in the program. */
bool recording_place_is_safe(const char *folder)
{
    enum { LARGEST_ORDINARY_BLOCK = 1 << 16 };
    struct statfs system;
    if (statfs(folder, &system) != 0)
        return false;
    switch ((uint32_t)system.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
        return true;
    case OVERLAYFS_SUPER_MAGIC:
        /* These figures are the upper layer's. Btrfs counts no inodes, and ZFS has huge blocks. */
        return system.f_files > 0 && system.f_bsize <= LARGEST_ORDINARY_BLOCK;
    default:
        return false;
    }
}

/* The system call itself, since fakeroot and its like replace libc's function. */
static bool look_at(const char *path, int flags, struct stat *status)
{
    return system_call(SYS_newfstatat, AT_FDCWD, path, status, flags) == 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* How many levels the folder lies below the working folder, whatever links lead to it; or -1.
 * Nothing counts as below "/", which services start in without working there. */
static int depth_below(const char *folder, const char *start_dir)
{
    static char path[PATH_MAX];
    struct bounded_text text = bounded_start(path, sizeof path);
    struct stat start = {0}, here = {0}, previous = {0};
    bounded_add(&text, folder);
    look_at(start_dir, 0, &start);
    for (int depth = 0; !text.cut && look_at(path, 0, &here) && !is_same_file(&here, &previous);
         depth++) {
        if (is_same_file(&here, &start))
            return depth == 0 || strcmp(start_dir, "/") != 0 ? depth : -1;
        previous = here;
        bounded_add(&text, "/..");
    }
    return -1;
}

enum { TEMPORARY_FOLDERS = 4 };

/* /var/tmp comes before /tmp because it outlasts a reboot, and is seldom held in memory. */
static const char *temporary_folder(int index, const char *tmpdir)
{
    const char *const folders[TEMPORARY_FOLDERS] = {tmpdir, "/var/tmp", "/tmp", "/dev/shm"};
    return folders[index] && folders[index][0] == '/' ? folders[index] : NULL;
}

static bool is_writable_folder(const char *folder)
{
    struct stat status = {0};
    return look_at(folder, 0, &status) && S_ISDIR(status.st_mode) &&
           access(folder, W_OK | X_OK) == 0;
}

/* Safety from SIGBUS counts for more than being out of the program's way. NULL if there is none. */
static const char *best_temporary_folder(const char *start_dir, const char *tmpdir)
{
    const char *best = NULL;
    for (int i = 0, best_merit = -1; i < TEMPORARY_FOLDERS; i++) {
        const char *folder = temporary_folder(i, tmpdir);
        if (!folder || !is_writable_folder(folder))
            continue;
        int merit = 2 * recording_place_is_safe(folder) + (depth_below(folder, start_dir) < 0);
        if (merit > best_merit) {
            best = folder;
            best_merit = merit;
        }
    }
    return best;
}

/* The kernel's first mount namespace has one of the lowest numbers that a namespace can have. */
static bool is_in_container(void)
{
    struct stat namespace = {0};
    return look_at("/proc/self/ns/mnt", 0, &namespace) && namespace.st_ino > 0xF0000001U;
}

/* systemd's PrivateTmp mounts a part of the same disk, so the devices' numbers would not tell. */
static uint64_t mount_id(const char *folder)
{
    struct statx status = {0};
    system_call(SYS_statx, AT_FDCWD, folder, 0, STATX_MNT_ID, &status);
    return status.stx_mask & STATX_MNT_ID ? status.stx_mnt_id
                                          : makedev(status.stx_dev_major, status.stx_dev_minor);
}

bool recording_place_avoids(const char *output_dir, const char *start_dir, bool is_named,
                            const char *tmpdir)
{
    int depth = depth_below(output_dir, start_dir);
    if (depth < 0)
        return false;
    /* A container's temporary files go when it does, and a volume stays. */
    const char *temporary = best_temporary_folder(start_dir, tmpdir);
    return !((depth > 0 || is_named) && temporary && is_in_container() &&
             mount_id(output_dir) != mount_id(temporary));
}

static bool name_private_folder(char path[PATH_MAX], const char *parent, uid_t user)
{
    struct bounded_text text = bounded_start(path, PATH_MAX);
    bounded_add(&text, parent);
    bounded_add(&text, "/massline-");
    bounded_add_integer(&text, user);
    return !text.cut;
}

/* Its name is known, so another user may have taken that first. */
static bool is_private(const char *folder, uid_t user)
{
    struct stat status = {0};
    return look_at(folder, AT_SYMLINK_NOFOLLOW, &status) && S_ISDIR(status.st_mode) &&
           status.st_uid == user && (status.st_mode & 0777) == S_IRWXU;
}

/* Root's program may go on as the user who owns the output folder, and must still record then. */
static uid_t user_for(const struct stat *output_dir)
{
    uid_t self = (uid_t)system_call(SYS_geteuid);
    return self == 0 ? output_dir->st_uid : self;
}

bool recording_place_make_private(char folder[PATH_MAX], const char *start_dir,
                                  const char *shared_like, const char *tmpdir)
{
    struct stat model = {0};
    if (shared_like)
        look_at(shared_like, 0, &model);
    uid_t user = user_for(&model);
    const char *parent = best_temporary_folder(start_dir, tmpdir);
    if (!parent || !name_private_folder(folder, parent, user))
        return false;
    bool is_for_all = model.st_mode & S_IWOTH;
    if (!is_for_all && system_call(SYS_mkdirat, AT_FDCWD, folder, S_IRWXU) == 0 &&
        user != system_call(SYS_geteuid))
        system_call(SYS_fchownat, AT_FDCWD, folder, user, -1, AT_SYMLINK_NOFOLLOW);
    /* Nobody may keep a user from profiling, and each recording is still its owner's alone. */
    if (is_for_all || !is_private(folder, user))
        folder[strlen(parent)] = '\0';
    return true;
}

void recording_place_visit(const struct stat *output_dir, const char *tmpdir,
                           void (*visit)(const char *folder, bool is_private, void *context),
                           void *context)
{
    static char folder[PATH_MAX];
    uid_t self = (uid_t)system_call(SYS_geteuid), user = user_for(output_dir);
    for (int i = 0; i < TEMPORARY_FOLDERS; i++) {
        const char *parent = temporary_folder(i, tmpdir);
        if (!parent)
            continue;
        if (name_private_folder(folder, parent, self) && is_private(folder, self))
            visit(folder, true, context);
        if (user != self && name_private_folder(folder, parent, user) && is_private(folder, user))
            visit(folder, false, context);
        visit(parent, false, context);
    }
}
