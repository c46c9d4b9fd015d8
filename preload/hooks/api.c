/* What include/massline.h calls. */
#include "preload/hooks/guard.h"
#include "preload/process/filing.h"
#include "preload/record/stacks.h"
#include "preload/record/timeline.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/unwind.h"

void massline_api_start(void);
void massline_api_stop(void);
void massline_api_snapshot(const char *label);
void massline_api_enter_region(const char *name);
void massline_api_leave_region(void);
size_t massline_api_current_bytes(void);
size_t massline_api_peak_bytes(void);

static void set_paused(bool paused, hook_frame frame)
{
    if (!hook_enter(frame, TO_RELEASE))
        return;
    if (paused)
        timeline_snapshot(0);
    bool changes = atomic_exchange(&recorder.paused, paused) != paused;
    recorder.header->paused = paused;
    recorder.ever_paused |= paused;
    if (changes && paused)
        recorder_count(REC_PAUSES);
    if (changes)
        recorder_new_generation();
    if (changes && !paused)
        timeline_snapshot(0);
    hook_leave();
}

EXPORT void massline_api_start(void)
{
    set_paused(false, HOOK_FRAME);
}

EXPORT void massline_api_stop(void)
{
    set_paused(true, HOOK_FRAME);
}

static const char *name_or_warning(const char *name)
{
    if (!name)
        recorder_count(REC_NULL_NAMES);
    return name ? name : "(null)";
}

EXPORT void massline_api_snapshot(const char *label)
{
    if (!hook_enter(HOOK_FRAME, TO_RELEASE))
        return;
    label = name_or_warning(label);
    filing_now();
    if (recorder_count(REC_LABELS) < REC_MAX_LABELS) {
        timeline_read_gauges(true);
        timeline_snapshot(frames_note(label));
    }
    hook_leave();
}

static void show_innermost_region(struct writer *self)
{
    uint32_t depth =
        self->regions.depth < MAX_REGION_DEPTH ? self->regions.depth : MAX_REGION_DEPTH;
    self->root_node = depth ? self->regions.nodes[depth - 1] : 0;
    unwind_forget(self->trail);
}

EXPORT void massline_api_enter_region(const char *name)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_RELEASE);
    if (!self)
        return;
    uint32_t frame = frames_region(name_or_warning(name));
    if (self->regions.depth >= MAX_REGION_DEPTH)
        recorder_count(REC_DEEP_REGIONS);
    else
        self->regions.nodes[self->regions.depth] =
            frame ? stacks_child(self, self->root_node, frame) : self->root_node;
    self->regions.depth++;
    show_innermost_region(self);
    hook_leave();
}

EXPORT void massline_api_leave_region(void)
{
    struct writer *self = hook_enter(HOOK_FRAME, TO_RELEASE);
    if (!self)
        return;
    if (self->regions.depth == 0)
        recorder_count(REC_UNBALANCED_LEAVES);
    else
        self->regions.depth--;
    show_innermost_region(self);
    hook_leave();
}

static size_t read_level(int64_t (*read)(void), hook_frame frame)
{
    if (!hook_enter(frame, TO_RELEASE))
        return 0;
    if (recorder.first_own_row)
        filing_now(); /* Which is when a child learns what it inherited. */
    int64_t bytes = read();
    hook_leave();
    return bytes > 0 ? (size_t)bytes : 0;
}

EXPORT size_t massline_api_current_bytes(void)
{
    return read_level(level_current_bytes, HOOK_FRAME);
}

EXPORT size_t massline_api_peak_bytes(void)
{
    return read_level(level_peak_bytes, HOOK_FRAME);
}
