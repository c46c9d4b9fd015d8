#include "preload/unwind/frames.h"

#include "preload/loader/modules.h"
#include "preload/os/lock.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/store/store.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/processor.h"

enum { FIRST_TABLE_SIZE = 1024 };

/* Keys that no address has. The frames of an unloaded module lie dormant, so that a library that is
 * loaded again and again at one address does not make the recording grow. */
#define KEY_IS_TEXT (UINT64_C(1) << 63)
#define KEY_IS_DORMANT (UINT64_C(1) << 62)

#define FIRST_HASH 0xCBF29CE484222325U

_Atomic(struct frame_table *) frame_table;

static uintptr_t fiber_bottom;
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

/* makecontext plants a return address that no call put there, below which a fiber has nothing. */
static uintptr_t find_fiber_bottom(void)
{
    static ucontext_t context;
    alignas(16) static uintptr_t stack[32];
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, (void (*)(void))find_fiber_bottom, 0);
    return processor_planted_return(&context.uc_mcontext);
}

bool frames_start(void)
{
    fiber_bottom = find_fiber_bottom();
    return grow();
}

static const struct known_frame *remember(uintptr_t key, uint32_t id, struct rule rule)
{
    bool has_room = frame_table->count < frame_table->mask / 3 || grow() ||
                    frame_table->count < frame_table->mask / 2;
    return id && has_room ? insert(frame_table, key, id, rule) : &no_frame;
}

static void set_dormant(const struct loaded_module *module, bool dormant)
{
    struct frame_table *table = frame_table;
    uint64_t bias = ((const struct rec_module *)store_record(module->id))->bias;
    for (uint32_t id = module->newest_frame; id;) {
        const struct rec_frame *frame = store_record(id);
        uintptr_t key = frame_key(bias + frame->offset + 1, frame->callee);
        size_t at = frame_first_place(key);
        while (table->places[at & table->mask].key && table->places[at & table->mask].id != id)
            at += frame_stride(key);
        if (table->places[at & table->mask].key)
            table->places[at & table->mask].key = dormant ? key | KEY_IS_DORMANT : key;
        id = frame->previous;
    }
}

static struct rule rule_without_table(uintptr_t return_address)
{
    if (processor_is_signal_return(return_address))
        return rule_of_kind(RULE_SIGNAL);
    /* The loader's entry point, below every library's constructor, has none. */
    bool is_loader = range_holds(loader_code, return_address - 1);
    return rule_of_kind(is_loader ? RULE_OUTERMOST : RULE_NO_TABLE);
}

static struct rule find_rule(const struct dl_find_object *object, uintptr_t address,
                             uint64_t *function_start)
{
    struct fde_table table;
    struct fde fde;
    if (!fde_table_open(object->dlfo_eh_frame, &table) || !fde_find(&table, address, &fde))
        return rule_without_table(address + 1);
    *function_start = fde.function_start;
    return fde.is_signal_frame ? rule_of_kind(RULE_SIGNAL) : frame_program_rule(&fde, address);
}

static const struct known_frame *describe(uintptr_t key)
{
    uintptr_t return_address = frame_key_address(key);
    bool is_planted = return_address == fiber_bottom;
    uintptr_t address = return_address - !is_planted;
    struct rec_frame frame = {.record.kind = REC_FRAME,
                              .offset = address,
                              .function_offset = address,
                              .callee = (uint32_t)(key >> KEY_CALLEE_SHIFT)};
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return remember(key, store_add_record(&frame, sizeof frame, NULL),
                        rule_without_table(return_address));
    bool is_back = false;
    struct loaded_module *module = modules_find(&object, &is_back);
    if (!module)
        return &no_frame;
    if (is_back)
        set_dormant(module, false);
    if (is_back && frames_lookup(key))
        return frames_lookup(key);
    struct rule rule = is_planted ? rule_of_kind(RULE_OUTERMOST)
                                  : find_rule(&object, address, &frame.function_offset);
    frame.offset -= object.dlfo_link_map->l_addr;
    frame.function_offset -= object.dlfo_link_map->l_addr;
    frame.module = module->id;
    frame.previous = module->newest_frame;
    uint32_t id = store_add_record(&frame, sizeof frame, NULL);
    module->newest_frame = id ? id : module->newest_frame;
    return remember(key, id, rule);
}

COLD const struct known_frame *frames_add(uintptr_t key)
{
    uintptr_t return_address = frame_key_address(key);
    if (key >> KEY_CALLEE_SHIFT >= CALLEE_COUNT ||
        (!is_readable(return_address - 1) && !processor_is_signal_return(return_address)))
        return &no_frame;
    lock_take();
    const struct known_frame *frame = frames_lookup(key);
    if (!frame)
        frame = describe(key);
    lock_release();
    return frame;
}

static uint64_t extend_hash(uint64_t hash, uint32_t part)
{
    return (hash ^ part) * 0x100000001B3U;
}

/* The one record whose contents have this hash; see store_add_record. */
static uint32_t intern(uint64_t hash, const void *fixed, size_t size, const char *text)
{
    uint64_t key = (hash | KEY_IS_TEXT) & ~KEY_IS_DORMANT;
    const struct known_frame *frame = frames_lookup(key);
    if (!frame) {
        lock_take();
        frame = frames_lookup(key);
        if (!frame)
            frame = remember(key, store_add_record(fixed, size, text), no_frame.rule);
        lock_release();
    }
    return frame->id;
}

static uint32_t text_frame(enum rec_record_kind kind, const char *text)
{
    uint64_t hash = FIRST_HASH + kind;
    for (const char *at = text; *at; at++)
        hash = extend_hash(hash, (unsigned char)*at);
    struct rec_text record = {.record.kind = kind};
    return intern(hash, &record, sizeof record, text);
}

uint32_t frames_source(struct rec_source source)
{
    source.record = (struct rec_record){.kind = REC_SOURCE};
    const uint32_t parts[] = {source.function, source.file, source.line, source.first_line};
    uint64_t hash = FIRST_HASH + REC_SOURCE;
    for (unsigned i = 0; i < sizeof parts; i++)
        hash = extend_hash(hash, parts[i / 4] >> i % 4 * 8 & 0xFF);
    return source.function && source.file ? intern(hash, &source, sizeof source, NULL) : 0;
}

uint32_t frames_note(const char *text)
{
    return text_frame(REC_TEXT, text);
}

uint32_t frames_region(const char *name)
{
    return text_frame(REC_REGION, name);
}

void frames_leak_rule(const char *line)
{
    text_frame(REC_LEAK_RULE, line);
}

void frames_forget_module(uintptr_t link_map)
{
    lock_take();
    const struct loaded_module *module = modules_unload(link_map);
    if (module) {
        set_dormant(module, true);
        owner_new_generation();
    }
    lock_release();
}
