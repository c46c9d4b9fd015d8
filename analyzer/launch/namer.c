#include "analyzer/launch/namer.h"

#include <pthread.h>

struct job {
    const struct module *module;
    uint64_t offset;
};

struct namer {
    struct symbolizer *symbolizer;
    struct profile *texts; /* Only a home for the modules' strings. */
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t has_work;
    ARRAY(struct job) jobs;
    size_t jobs_done;
    bool stops;
};

static void *work(void *argument)
{
    struct namer *namer = argument;
    pthread_mutex_lock(&namer->lock);
    while (!namer->stops) {
        if (namer->jobs_done == namer->jobs.count) {
            namer->jobs_done = namer->jobs.count = 0;
            pthread_cond_wait(&namer->has_work, &namer->lock);
            continue;
        }
        struct job job = namer->jobs.items[namer->jobs_done++];
        pthread_mutex_unlock(&namer->lock);
        symbolizer_prepare(namer->symbolizer, job.module, job.offset);
        pthread_mutex_lock(&namer->lock);
    }
    pthread_mutex_unlock(&namer->lock);
    return NULL;
}

struct namer *namer_new(struct symbolizer *symbolizer)
{
    struct namer *namer = xmalloc(sizeof *namer);
    *namer = (struct namer){.symbolizer = symbolizer,
                            .texts = profile_new(),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_work = PTHREAD_COND_INITIALIZER};
    return namer;
}

/* Returns a copy that outlives the recording, or NULL for a module that gets no names. */
static const struct module *keep_module(struct namer *namer, const struct recording *recording,
                                        uint32_t id)
{
    struct module_view view;
    if (!recording_module(recording, id, &view) || view.is_massline)
        return NULL;
    view.module.path = profile_text(namer->texts, view.module.path);
    view.module.build_id = profile_text(namer->texts, view.module.build_id);
    struct module *copy = xmemdup(&view.module, sizeof *copy, sizeof *copy);
    profile_adopt(namer->texts, copy, free);
    return copy;
}

static void feed_chunk(struct namer *namer, const struct recording *recording,
                       struct chunk_view *chunk, struct namer_progress *progress)
{
    const struct module *module = NULL;
    uint32_t module_id = 0;
    if (progress->next_record > chunk->offset &&
        progress->next_record - chunk->offset <= chunk->size) {
        chunk->size -= (uint32_t)(progress->next_record - chunk->offset);
        chunk->offset = progress->next_record;
    }
    for (const struct rec_record *record; (record = chunk_take_record(recording, chunk));) {
        const struct rec_frame *frame = (const struct rec_frame *)record;
        if (record->kind != REC_FRAME)
            continue;
        if (frame->module != module_id)
            module = keep_module(namer, recording, module_id = frame->module);
        if (module)
            array_push(&namer->jobs, (struct job){module, frame->offset});
    }
    progress->next_record = chunk->offset;
}

void namer_feed(struct namer *namer, struct recording *recording, struct namer_progress *progress)
{
    struct error ignored; /* Finishing will meet it again, and say so. */
    if (!recording_refresh(recording, &ignored))
        return;
    pthread_mutex_lock(&namer->lock);
    struct chunk_view chunk = {.next_chunk = progress->open_chunk};
    if (progress->next_record && recording_next_chunk(recording, &chunk))
        feed_chunk(namer, recording, &chunk, progress);
    for (chunk.next_chunk = progress->next_chunk; recording_next_chunk(recording, &chunk);) {
        if (chunk.kind == REC_CHUNK_PLACES) {
            progress->open_chunk = progress->next_chunk;
            feed_chunk(namer, recording, &chunk, progress);
        }
        progress->next_chunk = chunk.next_chunk;
    }
    if (namer->jobs.count > namer->jobs_done) {
        namer->has_thread =
            namer->has_thread || pthread_create(&namer->thread, NULL, work, namer) == 0;
        pthread_cond_signal(&namer->has_work);
    }
    pthread_mutex_unlock(&namer->lock);
}

void namer_stop(struct namer *namer)
{
    pthread_mutex_lock(&namer->lock);
    namer->stops = true;
    pthread_cond_signal(&namer->has_work);
    pthread_mutex_unlock(&namer->lock);
    if (namer->has_thread)
        pthread_join(namer->thread, NULL);
    array_free(&namer->jobs);
    profile_free(namer->texts);
    free(namer);
}
