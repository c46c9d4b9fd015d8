#include "preload/unwind/frames.h"

#include <dlfcn.h>

#include "preload/base/memory.h"
#include "preload/record/store.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/readable.h"

enum { FIRST_TABLE_SIZE = 1024 };

/* Keys that no address has. The frames of an unloaded module lie dormant, so that a library that is
 * loaded again and again at one address does not make the recording grow. */
#define KEY_IS_TEXT (UINT64_C(1) << 63)
#define KEY_IS_DORMANT (UINT64_C(1) << 62)

_Atomic(struct frame_table *) frame_table;

static const struct known_frame no_frame = {.rule = {RULE_NO_TABLE}};

static struct known_frame *insert(struct frame_table *table, uintptr_t key, uint32_t id,
                                  struct rule rule)
{
    uintptr_t awake = key & ~KEY_IS_DORMANT;
    size_t at = frame_first_place(awake);
    while (table->places[at & table->mask].key)
        at += frame_stride(awake);
    struct known_frame *place = &table->places[at & table->mask];
    table->count++;
    place->id = id;
    place->rule = rule;
    atomic_store_explicit(&place->key, key, memory_order_release);
    return place;
}

static bool grow(void)
{
    const struct frame_table *old = frame_table;
    size_t size = old ? (old->mask + (size_t)1) * 2 : FIRST_TABLE_SIZE;
    struct frame_table *table = memory_take(sizeof *table + size * sizeof(struct known_frame));
    if (!table)
        return false;
    table->mask = (uint32_t)(size - 1);
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->places[i].key)
            insert(table, old->places[i].key, old->places[i].id, old->places[i].rule);
    frame_table = table;
    return true;
}

bool frames_start(void)
{
    return grow();
}

static const struct known_frame *remember(uintptr_t key, uint32_t id, struct rule rule)
{
    bool has_room = frame_table->count < frame_table->mask / 3 || grow() ||
                    frame_table->count < frame_table->mask / 2;
    return id && has_room ? insert(frame_table, key, id, rule) : &no_frame;
}

static void set_dormant(uint32_t module, bool dormant)
{
    struct frame_table *table = frame_table;
    for (size_t i = 0; i <= table->mask; i++) {
        struct known_frame *place = &table->places[i];
        uintptr_t key = place->key;
        if (key && !(key & KEY_IS_TEXT) &&
            ((const struct rec_frame *)store_record(place->id))->module == module)
            place->key = dormant ? key | KEY_IS_DORMANT : key & ~KEY_IS_DORMANT;
    }
}

static const struct known_frame *describe(uintptr_t return_address)
{
    uintptr_t address = return_address - 1;
    struct rec_frame frame = {
        .record.kind = REC_FRAME, .offset = address, .function_offset = address};
    struct rule rule = rule_make(RULE_NO_TABLE, 0, 0);
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) == 0) {
        bool is_back = false;
        frame.module = modules_find(&object, &is_back);
        if (!frame.module)
            return &no_frame;
        if (is_back)
            set_dormant(frame.module, false);
        if (is_back && frames_lookup(return_address))
            return frames_lookup(return_address);
        struct fde_table table;
        struct fde fde;
        if (fde_table_open(object.dlfo_eh_frame, &table) && fde_find(&table, address, &fde)) {
            frame.function_offset = fde.function_start;
            rule =
                fde.is_signal_frame ? rule_make(RULE_SIGNAL, 0, 0) : rule_from_fde(&fde, address);
        }
        /* The loader's entry point, below every library's constructor, has no table. */
        if (rule_kind(rule) == RULE_NO_TABLE && range_holds(recorder.loader_code, address))
            rule = rule_make(RULE_OUTERMOST, 0, 0);
        uint64_t bias = ((const struct rec_module *)store_record(frame.module))->bias;
        frame.offset -= bias;
        frame.function_offset -= bias;
    }
    return remember(return_address, store_add_record(&frame, sizeof frame, NULL), rule);
}

COLD const struct known_frame *frames_add(uintptr_t return_address)
{
    if (return_address & (KEY_IS_TEXT | KEY_IS_DORMANT) || !is_readable(return_address - 1))
        return &no_frame;
    recorder_lock();
    const struct known_frame *frame = frames_lookup(return_address);
    if (!frame)
        frame = describe(return_address);
    recorder_unlock();
    return frame;
}

static uint32_t text_frame(enum rec_record_kind kind, const char *text)
{
    uint64_t key = 0xCBF29CE484222325U + kind;
    for (const char *at = text; *at; at++)
        key = (key ^ (unsigned char)*at) * 0x100000001B3U;
    key = (key | KEY_IS_TEXT) & ~KEY_IS_DORMANT;
    const struct known_frame *frame = frames_lookup(key);
    if (!frame) {
        recorder_lock();
        frame = frames_lookup(key);
        struct rec_text record = {.record.kind = kind};
        if (!frame)
            frame = remember(key, store_add_record(&record, sizeof record, text), no_frame.rule);
        recorder_unlock();
    }
    return frame->id;
}

uint32_t frames_note(const char *text)
{
    return text_frame(REC_TEXT, text);
}

uint32_t frames_region(const char *name)
{
    return text_frame(REC_REGION, name);
}

void frames_forget_module(uintptr_t link_map)
{
    recorder_lock();
    uint32_t module = modules_unload(link_map);
    if (module) {
        set_dormant(module, true);
        recorder_new_generation();
    }
    recorder_unlock();
}
