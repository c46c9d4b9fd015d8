#include "analyzer/launch/name_prefetch.h"

#include <pthread.h>

struct job {
    const struct module *module;
    uint64_t offset;
};

struct name_prefetch {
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
    struct name_prefetch *prefetch = argument;
    pthread_mutex_lock(&prefetch->lock);
    while (!prefetch->stops) {
        if (prefetch->jobs_done == prefetch->jobs.count) {
            prefetch->jobs_done = prefetch->jobs.count = 0;
            pthread_cond_wait(&prefetch->has_work, &prefetch->lock);
            continue;
        }
        struct job job = prefetch->jobs.items[prefetch->jobs_done++];
        pthread_mutex_unlock(&prefetch->lock);
        symbolizer_prepare(prefetch->symbolizer, job.module, job.offset);
        pthread_mutex_lock(&prefetch->lock);
    }
    pthread_mutex_unlock(&prefetch->lock);
    return NULL;
}

struct name_prefetch *name_prefetch_new(struct symbolizer *symbolizer)
{
    struct name_prefetch *prefetch = xmalloc(sizeof *prefetch);
    *prefetch = (struct name_prefetch){.symbolizer = symbolizer,
                                       .texts = profile_new(),
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .has_work = PTHREAD_COND_INITIALIZER};
    return prefetch;
}

/* Returns a copy that outlives the recording, or NULL for a module that gets no names. */
static const struct module *keep_module(struct name_prefetch *prefetch,
                                        const struct recording *recording, uint32_t id)
{
    struct module_view view;
    if (!recording_module(recording, id, &view) || view.is_massline)
        return NULL;
    view.module.path = profile_text(prefetch->texts, view.module.path);
    view.module.build_id = profile_text(prefetch->texts, view.module.build_id);
    struct module *copy = xmemdup(&view.module, sizeof *copy, sizeof *copy);
    profile_adopt(prefetch->texts, copy, free);
    return copy;
}

static void feed_chunk(struct name_prefetch *prefetch, const struct recording *recording,
                       struct chunk_view *chunk, struct prefetch_cursor *cursor)
{
    const struct module *module = NULL;
    uint32_t module_id = 0;
    if (cursor->next_record > chunk->offset && cursor->next_record - chunk->offset <= chunk->size) {
        chunk->size -= (uint32_t)(cursor->next_record - chunk->offset);
        chunk->offset = cursor->next_record;
    }
    for (const struct rec_record *record; (record = chunk_take_record(recording, chunk));) {
        const struct rec_frame *frame = (const struct rec_frame *)record;
        if (record->kind != REC_FRAME)
            continue;
        if (frame->module != module_id)
            module = keep_module(prefetch, recording, module_id = frame->module);
        if (module)
            array_push(&prefetch->jobs, (struct job){module, frame->offset});
    }
    cursor->next_record = chunk->offset;
}

void name_prefetch_feed(struct name_prefetch *prefetch, struct recording *recording,
                        struct prefetch_cursor *cursor)
{
    struct error ignored; /* Finishing will meet it again, and say so. */
    if (!recording_refresh(recording, &ignored))
        return;
    pthread_mutex_lock(&prefetch->lock);
    struct chunk_view chunk = {.next_chunk = cursor->open_chunk};
    if (cursor->next_record && recording_next_chunk(recording, &chunk))
        feed_chunk(prefetch, recording, &chunk, cursor);
    for (chunk.next_chunk = cursor->next_chunk; recording_next_chunk(recording, &chunk);) {
        if (chunk.kind == REC_CHUNK_PLACES) {
            cursor->open_chunk = cursor->next_chunk;
            feed_chunk(prefetch, recording, &chunk, cursor);
        }
        cursor->next_chunk = chunk.next_chunk;
    }
    if (prefetch->jobs.count > prefetch->jobs_done) {
        prefetch->has_thread =
            prefetch->has_thread || pthread_create(&prefetch->thread, NULL, work, prefetch) == 0;
        pthread_cond_signal(&prefetch->has_work);
    }
    pthread_mutex_unlock(&prefetch->lock);
}

void name_prefetch_pause(struct name_prefetch *prefetch)
{
    pthread_mutex_lock(&prefetch->lock);
    prefetch->stops = true;
    pthread_cond_signal(&prefetch->has_work);
    pthread_mutex_unlock(&prefetch->lock);
    if (prefetch->has_thread)
        pthread_join(prefetch->thread, NULL);
    prefetch->stops = prefetch->has_thread = false;
}

void name_prefetch_stop(struct name_prefetch *prefetch)
{
    name_prefetch_pause(prefetch);
    array_free(&prefetch->jobs);
    profile_free(prefetch->texts);
    free(prefetch);
}
