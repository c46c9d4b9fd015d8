#include "analyzer/base/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 }; /* As the kernel has it. */

/* In a user namespace, the system's own links belong to whoever "/" seems to belong to. */
static bool is_trusted(uid_t owner)
{
    struct stat root;
    return owner == geteuid() || owner == 0 || (stat("/", &root) == 0 && owner == root.st_uid);
}

/* Only the kernel can follow the links in /proc, and nobody can plant one there. */
static bool is_in_proc(int folder)
{
    struct statfs system;
    return fstatfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Takes the descriptor over; a negative one is a failure. */
static bool move_to(struct safe_path *place, int folder)
{
    if (folder < 0)
        return false;
    if (place->folder >= 0)
        close(place->folder);
    place->folder = folder;
    return true;
}

/* Root follows another user's link only to a folder that is that user's anyway. */
static bool enter_by_link(struct safe_path *place, const char *name, uid_t link_owner)
{
    struct stat status;
    bool is_free = geteuid() != 0 || is_in_proc(place->folder);
    if (!move_to(place, openat(place->folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC)))
        return false;
    errno = EACCES;
    return is_free || (fstat(place->folder, &status) == 0 && status.st_uid == link_owner);
}

/* Puts the link's text in the place of the first `length` bytes of what is left of the path. */
static bool expand_link(struct safe_path *place, int link, size_t length)
{
    char text[PATH_MAX];
    ssize_t count = readlinkat(link, "", text, sizeof text - 1);
    if (count < 0)
        return false;
    text[count] = '\0';
    place->name = reconcat(place->name, text, place->name + length, NULL);
    return true;
}

static enum safe_path_kind kind_of(const struct safe_path *place)
{
    mode_t mode = place->status.st_mode;
    if (S_ISREG(mode))
        return SAFE_PATH_FILE;
    bool can_be_planted = S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode);
    return can_be_planted && !is_trusted(place->status.st_uid) && !is_in_proc(place->folder)
               ? SAFE_PATH_PLANTED
               : SAFE_PATH_STREAM;
}

enum step { STEP_FAILED, STEP_ENTERED, STEP_EXPANDED, STEP_ARRIVED };

/* `entry` is held without being opened, and is the first name of what is left of the path. */
static enum step pass_entry(struct safe_path *place, int entry, const char *name)
{
    size_t length = strlen(name);
    if (fstat(entry, &place->status) != 0)
        return STEP_FAILED;
    bool is_link = S_ISLNK(place->status.st_mode);
    if (is_link && is_trusted(place->status.st_uid) && !is_in_proc(place->folder))
        return expand_link(place, entry, length) ? STEP_EXPANDED : STEP_FAILED;
    if (!place->name[length]) {
        place->kind = kind_of(place);
        return STEP_ARRIVED;
    }
    const char *rest = place->name + length + strspn(place->name + length, "/");
    place->name = reconcat(place->name, rest[0] ? rest : ".", NULL);
    bool is_entered = is_link ? enter_by_link(place, name, place->status.st_uid)
                              : move_to(place, fcntl(entry, F_DUPFD_CLOEXEC, 0));
    return is_entered ? STEP_ENTERED : STEP_FAILED;
}

static enum step take_step(struct safe_path *place)
{
    if (place->name[0] == '/') {
        const char *rest = place->name + strspn(place->name, "/");
        place->name = reconcat(place->name, rest[0] ? rest : ".", NULL);
        return move_to(place, open("/", O_PATH | O_CLOEXEC)) ? STEP_ENTERED : STEP_FAILED;
    }
    char *name = xstrndup(place->name, strcspn(place->name, "/"));
    int entry = openat(place->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    bool is_absent = entry < 0 && errno == ENOENT && name[0] && !strchr(place->name, '/');
    enum step step = entry >= 0  ? pass_entry(place, entry, name)
                     : is_absent ? STEP_ARRIVED
                                 : STEP_FAILED;
    if (entry >= 0)
        close(entry);
    free(name);
    return step;
}

bool safe_path_resolve(struct safe_path *place, const char *path)
{
    *place = (struct safe_path){.folder = AT_FDCWD, .name = xstrdup(path)};
    for (int links = 0; links <= MAX_LINKS;) {
        enum step step = take_step(place);
        if (step == STEP_FAILED || step == STEP_ARRIVED)
            return step == STEP_ARRIVED;
        links += step == STEP_EXPANDED;
    }
    errno = ELOOP;
    return false;
}

int safe_path_open(const struct safe_path *place, int flags, mode_t mode)
{
    const int always = O_WRONLY | O_CLOEXEC | O_NOCTTY;
    if (place->kind == SAFE_PATH_ABSENT)
        return openat(place->folder, place->name, always | flags | O_CREAT | O_EXCL, mode);
    errno = EACCES;
    if (place->kind == SAFE_PATH_PLANTED)
        return -1;
    if (S_ISLNK(place->status.st_mode))
        return openat(place->folder, place->name, always | flags);
    /* Nothing is cut off before the file is known to be the same. */
    int file = openat(place->folder, place->name, always | O_NOFOLLOW | (flags & ~O_TRUNC));
    struct stat now;
    if (file < 0)
        return -1;
    errno = EACCES;
    if (fstat(file, &now) == 0 && now.st_dev == place->status.st_dev &&
        now.st_ino == place->status.st_ino &&
        (!(flags & O_TRUNC) || !S_ISREG(now.st_mode) || ftruncate(file, 0) == 0))
        return file;
    close(file);
    return -1;
}

void safe_path_release(struct safe_path *place)
{
    int cause = errno;
    if (place->name && place->folder >= 0)
        close(place->folder);
    free(place->name);
    *place = (struct safe_path){0};
    errno = cause;
}
