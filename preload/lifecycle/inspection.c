#include "preload/lifecycle/inspection.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/system_call.h"
#include "preload/count/blocks.h"
#include "preload/count/pools.h"
#include "preload/count/rows.h"
#include "preload/lifecycle/errand.h"
#include "preload/lifecycle/territory.h"
#include "preload/store/file.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"
#include "preload/system/allocator.h"
#include "preload/system/arenas.h"
#include "preload/system/loader.h"
#include "preload/system/memory.h"
#include "preload/system/sandbox.h"
#include "preload/unwind/libunwind.h"

static struct process_layout layout;

void inspection_make_possible(void)
{
    struct rec_header *header = owner_header();
    layout = (struct process_layout){.start_ns = header->start_ns,
                                     .rows = (uintptr_t)&row_directory,
                                     .environment = (uintptr_t)&environ,
                                     .own_library = own_code,
                                     .bootstrap_arena = bootstrap_range(),
                                     .libc = module_range(module_of_libc()->l_ld)};
    blocks_describe(&layout);
    memory_describe(&layout);
    pools_describe(&layout);
    territory_describe(&layout);
    writers_describe(&layout);
    arenas_describe(header);
    header->layout = (uintptr_t)&layout;
}

static void keep_only_standard_streams(void)
{
    system_call(SYS_close_range, STDERR_FILENO + 1, ~0U);
}

/* Without libunwind, the stack is taken from here, with the registers spilled onto it. */
NOT_INLINED static void run_command(void)
{
    static struct errand errand;
    errand.before = keep_only_standard_streams;
    errand.words[1] = INSPECT_AT_EXIT_COMMAND;
    errand.words[2] = file_path();
    if (!layout.ending.stack_pointer)
        layout.ending.stack_pointer = (uintptr_t)__builtin_frame_address(0);
    errand_run(&errand, environ);
}

void inspection_at_exit(hook_frame frame, unsigned libc_frames)
{
    if (!plan->options.leak_check || owner_header()->attached_rss || !file_exists() ||
        sandbox_is_entered() || writer_hook_under_way())
        return;
    __builtin_unwind_init();
    layout.ending = (struct ending_thread){.tid = (int32_t)system_call(SYS_gettid),
                                           .thread_pointer = (uintptr_t)__builtin_thread_pointer()};
    libunwind_find_caller(frame, libc_frames, &layout.ending);
    /* Under Yama, this lets the process's own descendants look into it. */
    system_call(SYS_prctl, PR_SET_PTRACER, owner_header()->pid);
    run_command();
    layout.ending.tid = 0;
}
