#include "preload/process/relatives.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "preload/record/store.h"

/* NULL if the process has no recording within reach. */
static struct rec_header *map_header(int64_t pid)
{
    char name[STORE_NAME_SIZE], magic[sizeof REC_MAGIC] = "";
    if (recorder.sandboxed)
        return NULL;
    long folder =
        system_call(SYS_openat, AT_FDCWD, recorder.plan->recording_dir, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return NULL;
    store_name(name, pid, 0);
    long file = system_call(SYS_openat, folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    system_call(SYS_close, folder);
    if (file < 0)
        return NULL;
    system_call(SYS_pread64, file, magic, sizeof magic, 0);
    long start =
        memcmp(magic, REC_MAGIC, sizeof magic) != 0
            ? -1
            : system_call(SYS_mmap, 0, REC_HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    system_call(SYS_close, file);
    return start < 0 ? NULL : (struct rec_header *)start;
}

void relatives_note_death(int pid, int signal_number)
{
    struct rec_header *header = map_header(pid);
    if (!header)
        return;
    if (header->ending == REC_RUNNING && header->exec == REC_NO_EXEC) {
        /* The child may have had a clock of its own. */
        uint64_t now = monotonic_ns();
        header->end_ns = now > header->start_ns ? now - header->start_ns : header->busy_at_ns;
        header->status = signal_number;
        header->ending = REC_SIGNALLED;
    }
    system_call(SYS_munmap, header, REC_HEADER_SIZE);
}

void relatives_count_lost(int change)
{
    /* After chroot or setuid, only what is mapped already is within reach. */
    struct rec_header *first = map_header(recorder.plan->root_pid);
    struct rec_header *header = first ? first : store_nearest_filed();
    if (header)
        header->counts[REC_LOST_CHILDREN] += (uint64_t)change;
    if (first)
        system_call(SYS_munmap, first, REC_HEADER_SIZE);
}
