#include "preload/store/relatives.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "common/recording_place.h"
#include "preload/os/kernel.h"
#include "preload/store/extent.h"
#include "preload/store/plan.h"

/* NULL if the process has no recording within reach. */
static struct rec_header *map_header(int64_t pid)
{
    char name[RECORDING_NAME_SIZE], magic[sizeof REC_MAGIC] = "";
    long folder = system_call(SYS_openat, AT_FDCWD, plan->recording_dir, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return NULL;
    long other = system_call(SYS_openat, folder, recording_name(name, plan->id, pid, 0),
                             O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    system_call(SYS_close, folder);
    if (other < 0)
        return NULL;
    system_call(SYS_pread64, other, magic, sizeof magic, 0);
    long start =
        memcmp(magic, REC_MAGIC, sizeof magic) != 0
            ? -1
            : system_call(SYS_mmap, 0, REC_HEADER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, other);
    system_call(SYS_close, other);
    return start < 0 ? NULL : (struct rec_header *)start;
}

static void unmap_header(struct rec_header *header)
{
    system_call(SYS_munmap, header, REC_HEADER_SIZE);
}

void relatives_count_lost(int change)
{
    /* After chroot or setuid, or in a sandbox, only what is mapped already is within reach. */
    struct rec_header *first = map_header(plan->root_pid);
    struct rec_header *header = first ? first : file_nearest_header();
    if (header)
        header->lost_children += (uint64_t)change;
    if (first)
        unmap_header(first);
}

void relatives_note_death(int pid, int signal_number)
{
    struct rec_header *header = map_header(pid);
    if (!header)
        return;
    if (!rec_has_ended(header) && header->exec == REC_NO_EXEC) {
        /* The child may have had a clock of its own. */
        uint64_t now = kernel_time_ns();
        header->reaped.time_ns =
            now > header->start_ns ? now - header->start_ns : header->busy_at_ns;
        header->reaped.status = signal_number;
        header->reaped.how = REC_SIGNALLED;
    }
    unmap_header(header);
}
