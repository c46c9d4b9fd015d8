#include "preload/record/writer.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "preload/base/memory.h"
#include "preload/record/ledger.h"
#include "preload/unwind/unwind.h"

enum {
    /* Past this many, threads that follow finished ones share an identity, so that a server with
     * a thread for each request stays bounded. */
    MAX_NAMED_THREADS = 1024,
    /* Asking after a few writers for each new thread keeps the idle ones to a fixed share. */
    PROBES_PER_CLAIM = 3,
};

/* Under the lock. */
static struct writer *writers, *next_to_probe;
static _Atomic unsigned writer_count;
static unsigned thread_count;

bool writer_prepare(struct writer *writer, uint16_t number)
{
    writer->number = number;
    return stream_extend(&writer->log, REC_CHUNK_LOG, 0) && ledger_add_tally(writer);
}

static struct writer *new_writer(void)
{
    static const struct rec_sizes no_sizes = {.record.kind = REC_SIZES};
    if (writer_count == UINT16_MAX)
        recorder_stop(REC_NO_MEMORY);
    struct writer *writer = recorder.status == RECORDING ? memory_take(sizeof *writer) : NULL;
    if (!writer || !writer_prepare(writer, (uint16_t)(writer_count + 1)))
        return NULL;
    uint32_t sizes = store_add_record(&no_sizes, sizeof no_sizes, NULL);
    writer->trail = trail_new();
    if (!sizes || !writer->trail)
        return NULL;
    writer->sizes = store_record(sizes);
    writer->next = writers;
    writers = writer;
    writer_count++;
    return writer;
}

static struct writer *orphaned_writer(void)
{
    pthread_t handle = pthread_self();
    for (unsigned probe = 0; probe < PROBES_PER_CLAIM && probe < writer_count; probe++) {
        struct writer *writer = next_to_probe ? next_to_probe : writers;
        next_to_probe = writer->next;
        if (pthread_equal(writer->handle, handle) ||
            (!recorder.sandboxed &&
             system_call(SYS_tgkill, recorder.pid, writer->tid, 0) == -ESRCH))
            return writer;
    }
    return NULL;
}

static void take_identity(struct writer *writer, bool is_reused)
{
    struct rec_thread identity = {.record.kind = REC_THREAD,
                                  .number = REC_THREAD_FIRST + thread_count};
    if (!recorder.sandboxed) {
        identity.tid = (int)system_call(SYS_gettid);
        system_call(SYS_prctl, PR_GET_NAME, identity.name);
    }
    bool is_named = identity.number < (is_reused ? MAX_NAMED_THREADS : UINT16_MAX);
    uint32_t id = is_named ? store_add_record(&identity, sizeof identity, NULL) : 0;
    thread_count += id != 0;
    writer->identity = id ? store_record(id) : NULL;
    writer->thread = id ? (uint16_t)identity.number : REC_THREAD_OTHERS;
    writer->tid = identity.tid;
    writer->handle = pthread_self();
}

struct writer *writer_claim(void)
{
    if (this_thread.writer)
        return this_thread.writer;
    recorder_lock();
    struct writer *writer = orphaned_writer();
    bool is_reused = writer != NULL;
    if (is_reused) {
        level_reset_slack(writer);
        writer->regions.depth = writer->root_node = writer->recent_node = 0;
        writer->newest_block = writer->generation = 0;
    } else {
        writer = new_writer();
    }
    if (writer)
        take_identity(writer, is_reused);
    this_thread.writer = writer;
    recorder_unlock();
    return writer;
}

void writers_rename(pthread_t handle, const char *name)
{
    recorder_lock();
    /* Handles are reused, and the newest thread to have had this one is the one that is meant. */
    struct writer *newest = NULL;
    for (struct writer *writer = writers; writer; writer = writer->next)
        if (pthread_equal(writer->handle, handle) && (!newest || writer->thread > newest->thread))
            newest = writer;
    if (newest && newest->identity &&
        (recorder.sandboxed || system_call(SYS_tgkill, recorder.pid, newest->tid, 0) == 0))
        strncpy(newest->identity->name, name, sizeof newest->identity->name - 1);
    recorder_unlock();
}

int64_t writers_unpublished_bytes(void)
{
    int64_t bytes = 0;
    recorder_lock();
    for (const struct writer *writer = writers; writer; writer = writer->next)
        bytes += writer->unpublished;
    recorder_unlock();
    return bytes;
}

unsigned writers_count(void)
{
    return writer_count;
}

void writers_after_fork(void)
{
    writers = next_to_probe = this_thread.writer = NULL;
    writer_count = thread_count = 0;
}
