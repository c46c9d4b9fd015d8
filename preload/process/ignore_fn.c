#include "preload/process/ignore_fn.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/bounded_text.h"
#include "include/verdicts.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/process/helper_process.h"
#include "preload/store/plan.h"
#include "preload/unwind/tree.h"

enum { CHAINS = 251, MAX_VERDICTS = 1 << 26, NUMBER_SIZE = 24 };

struct judged_module {
    struct judged_module *next;
    uint32_t id;
    bool is_answered;
    uint64_t count;
    struct verdict *verdicts;
};

/* Added to under the lock, which also guards the two after it. */
static _Atomic(struct judged_module *) judged[CHAINS];
static struct judged_module *awaited;

static void read_answer(void)
{
    struct judged_module *module = awaited;

    module->is_answered =
        helper_read(&module->count, sizeof module->count) && module->count < MAX_VERDICTS &&
        (module->verdicts = memory_take((module->count + 1) * sizeof *module->verdicts)) &&
        helper_read(module->verdicts, module->count * sizeof *module->verdicts);
}

static const char *spell_number(char buffer[NUMBER_SIZE], int64_t number)
{
    struct bounded_text text = bounded_start(buffer, NUMBER_SIZE);
    bounded_add_integer(&text, number);
    return buffer;
}

static void ask_about(struct judged_module *module)
{
    static struct helper helper;
    const struct rec_module *record = store_record(module->id);
    char build_id[2 * sizeof record->build_id + 1] = "", size[NUMBER_SIZE], time[NUMBER_SIZE];
    for (unsigned i = 0; i < 2U * record->build_id_size; i++)
        build_id[i] = "0123456789abcdef"[record->build_id[i / 2] >> (i % 2 ? 0 : 4) & 15];
    const char **word = helper.words + 1;
    *word++ = JUDGE_MODULE_COMMAND;
    *word++ = record->path;
    *word++ = build_id;
    *word++ = spell_number(size, record->size_bytes);
    *word = spell_number(time, record->mtime_ns);
    awaited = module;
    helper_ask(&helper, read_answer);
}

static struct judged_module *look_up(uint32_t id)
{
    struct judged_module *module = judged[id % CHAINS];
    while (module && module->id != id)
        module = module->next;
    return module;
}

COLD static struct judged_module *judge_module(uint32_t id)
{
    lock_take();
    struct judged_module *module = look_up(id);
    if (!module && (module = memory_take(sizeof *module))) {
        *module = (struct judged_module){.next = judged[id % CHAINS], .id = id};
        ask_about(module);
        judged[id % CHAINS] = module;
    }
    lock_release();
    return module;
}

/* NULL if the command has not answered. */
static const struct verdict *verdict_on(const struct rec_frame *frame)
{
    static const struct verdict nameless;
    if (!frame->module)
        return &nameless;
    const struct judged_module *module = look_up(frame->module);
    if ((!module && !(module = judge_module(frame->module))) || !module->is_answered)
        return NULL;
    size_t low = 0, high = module->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (module->verdicts[middle].start > frame->offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low > 0 ? &module->verdicts[low - 1] : &nameless;
}

static bool is_massline(const struct rec_frame *frame)
{
    return frame->module && ((const struct rec_module *)store_record(frame->module))->is_massline;
}

/* Returns the bits of the names that the stack is ignored by. */
static uint64_t judge_stack(uint32_t node)
{
    const struct verdict *verdict = NULL;
    for (bool is_in_allocator = true; node; node = tree_parent(node)) {
        const struct rec_frame *frame = store_record(tree_read(tree_word(node)));
        if (frame->record.kind != REC_FRAME)
            break;
        if (is_massline(frame))
            continue;
        if (!(verdict = verdict_on(frame))) {
            owner_count(REC_UNJUDGED_STACKS);
            break;
        }
        is_in_allocator &= verdict->is_alloc_fn != 0;
        if (!is_in_allocator && verdict->is_named)
            break;
    }
    return verdict ? verdict->ignored_by : 0;
}

bool ignore_fn_covers(uint32_t node)
{
    uint64_t names = plan->options.ignore_fns.count > 0 ? judge_stack(node) : 0;
    struct rec_header *header = owner_header();
    if (names & ~header->used_ignore_fns)
        header->used_ignore_fns |= names;
    return names != 0;
}
