#include "analyzer/snapshots/rotation.h"

#include <string.h>
#include <unistd.h>

enum { KEPT_ENDED_PROCESSES = 10 };

static struct written_file note_file(const char *path)
{
    struct written_file file = {0};
    if (path && lstat(path, &file.status) == 0)
        file.path = xstrdup(path);
    return file;
}

static void remove_file(struct written_file *file)
{
    struct stat now;
    const struct stat *then = &file->status;
    if (file->path && lstat(file->path, &now) == 0 && now.st_dev == then->st_dev &&
        now.st_ino == then->st_ino && now.st_size == then->st_size &&
        now.st_mtim.tv_sec == then->st_mtim.tv_sec && now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
        unlink(file->path);
    free(file->path);
}

static void remove_snapshot(struct rotation *rotation, size_t index)
{
    struct written_snapshot *snapshot = &rotation->snapshots.items[index];
    remove_file(&snapshot->files[0]);
    remove_file(&snapshot->files[1]);
    memmove(snapshot, snapshot + 1, (--rotation->snapshots.count - index) * sizeof *snapshot);
}

static bool is_of(const struct rotation *rotation, size_t index, uint64_t process, int threshold)
{
    const struct written_snapshot *snapshot = &rotation->snapshots.items[index];
    return snapshot->process == process && snapshot->threshold == threshold;
}

void rotation_add(struct rotation *rotation, uint64_t process, int threshold, const char *massif,
                  const char *json, size_t kept)
{
    array_push(&rotation->snapshots,
               (struct written_snapshot){process, threshold, {note_file(massif), note_file(json)}});
    for (size_t i = rotation->snapshots.count, seen = 0; i-- > 0;)
        if (is_of(rotation, i, process, threshold) && ++seen > kept)
            remove_snapshot(rotation, i);
}

void rotation_end_process(struct rotation *rotation, uint64_t process)
{
    bool has_files = false;
    for (size_t i = 0; i < rotation->snapshots.count; i++)
        has_files |= rotation->snapshots.items[i].process == process;
    if (has_files)
        array_push(&rotation->ended, process);
    if (rotation->ended.count <= KEPT_ENDED_PROCESSES)
        return;
    uint64_t *ended = rotation->ended.items;
    for (size_t i = rotation->snapshots.count; i-- > 0;)
        if (rotation->snapshots.items[i].process == ended[0])
            remove_snapshot(rotation, i);
    memmove(ended, ended + 1, --rotation->ended.count * sizeof *ended);
}

bool rotation_make_room(struct rotation *rotation)
{
    for (size_t old = 0; old < rotation->snapshots.count; old++) {
        const struct written_snapshot *snapshot = &rotation->snapshots.items[old];
        for (size_t i = old + 1; snapshot->threshold == BY_TIME && i < rotation->snapshots.count;
             i++) {
            if (is_of(rotation, i, snapshot->process, BY_TIME)) {
                remove_snapshot(rotation, old);
                return true;
            }
        }
    }
    return false;
}

void rotation_free(struct rotation *rotation)
{
    for (size_t i = 0; i < rotation->snapshots.count; i++) {
        free(rotation->snapshots.items[i].files[0].path);
        free(rotation->snapshots.items[i].files[1].path);
    }
    array_free(&rotation->snapshots);
    array_free(&rotation->ended);
}
