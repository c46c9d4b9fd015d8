#include "preload/process/inspection.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/system_call.h"
#include "preload/count/blocks.h"
#include "preload/count/rows.h"
#include "preload/loader/allocator.h"
#include "preload/loader/glibc_arenas.h"
#include "preload/loader/modules.h"
#include "preload/os/memory.h"
#include "preload/os/seccomp.h"
#include "preload/process/feature.h"
#include "preload/process/file_policy.h"
#include "preload/process/helper_process.h"
#include "preload/process/parking.h"
#include "preload/process/threads.h"
#include "preload/store/file.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"
#include "preload/unwind/libunwind.h"

static struct process_layout layout;

void inspection_make_possible(void)
{
    struct rec_header *header = owner_header();
    layout = (struct process_layout){.start_ns = header->start_ns,
                                     .rows = (uintptr_t)&row_directory.bases,
                                     .environment = (uintptr_t)&environ,
                                     .own_library = own_code,
                                     .bootstrap_arena = bootstrap_range(),
                                     .libc = module_range(module_of_libc()->l_ld)};
    blocks_describe(&layout);
    parking_describe(&layout);
    threads_describe(&layout);
    memory_describe(&layout);
    FEATURES_ANNOUNCE(describe, (&layout));
    thread_states_describe(&layout);
    arenas_describe(header);
    header->layout = (uintptr_t)&layout;
}

static void keep_only_standard_streams(void)
{
    system_call(SYS_close_range, STDERR_FILENO + 1, ~0U);
}

/* Without libunwind, the stack is taken from here, with the registers spilled onto it. */
NOT_INLINED static int run_command(enum inspection_purpose purpose)
{
    static struct helper helper;
    helper.before = keep_only_standard_streams;
    helper.words[1] = INSPECT_AT_EXIT_COMMAND;
    helper.words[2] = file_path();
    helper.words[3] = purpose == INSPECT_FOR_PROGRAM ? INSPECT_AND_ANSWER : NULL;
    if (!layout.ending.stack_pointer)
        layout.ending.stack_pointer = (uintptr_t)__builtin_frame_address(0);
    helper_run(&helper, environ);
    return helper.status;
}

/* These hold the lineage of the process that they are true of, so a fork undoes them. */
static _Atomic unsigned done_lineage, busy_lineage;

bool inspection_is_done(void)
{
    return done_lineage == owner_lineage() + 1;
}

/* At the exit, the thread whose turn it is may have been parked, so the wait has an end. */
static bool take_turn(bool is_exiting)
{
    enum { PAUSE_NS = 1000000, PAUSES_AT_EXIT = 5000 };
    for (int i = 0; atomic_exchange(&busy_lineage, owner_lineage() + 1) == owner_lineage() + 1;
         i += is_exiting) {
        if (i == PAUSES_AT_EXIT)
            return false;
        system_call(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS});
    }
    return true;
}

bool inspection_run(enum inspection_purpose purpose, hook_frame frame, unsigned libc_frames)
{
    if (!plan->options.inspect || owner_header()->attached_rss || sandbox_is_entered() ||
        thread_state_hook_under_way() || !owner_is_caller())
        return false;
    file_create_now();
    if (!file_exists() || !take_turn(purpose == INSPECT_AT_EXIT))
        return false;
    int status = -1;
    if (purpose == INSPECT_FOR_PROGRAM || !inspection_is_done()) {
        __builtin_unwind_init();
        layout.ending =
            (struct ending_thread){.tid = (int32_t)system_call(SYS_gettid),
                                   .thread_pointer = (uintptr_t)__builtin_thread_pointer()};
        libunwind_find_caller(frame, libc_frames, &layout.ending);
        /* Under Yama, this lets the process's own descendants look into it. */
        system_call(SYS_prctl, PR_SET_PTRACER, owner_header()->pid);
        status = run_command(purpose);
        layout.ending.tid = 0;
    }
    if (purpose != INSPECT_FOR_PROGRAM)
        done_lineage = owner_lineage() + 1;
    busy_lineage = 0;
    return status == W_EXITCODE(INSPECTION_FOUND_LEAKS, 0);
}
