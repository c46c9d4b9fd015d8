#include "analyzer/attach/safe_point.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/rseq.h>
#include <string.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "analyzer/attach/backtrace.h"
#include "analyzer/attach/remote_call.h"
#include "analyzer/proc/process.h"
#include "common/system_call.h"

enum {
    LONGEST_SEARCH_NS = 2000000000,
    ROUNDS_WITHOUT_MAIN = 3,
    PATIENT_ROUNDS = 20,
    ROUND_GAP_NS = 200000
};

/* libc's functions that hold the allocator's or the loader's lock while they wait, or call back. */
static const char *const libc_hazards[] = {
    "*alloc*", "*free", "*memalign",      "mall*",          "dl*",          "*fork",  "_Fork",
    "daemon",  "*exit", "__cxa_finalize", "pthread_create", "posix_spawn*", "set*id", "setgroups",
    "abort",   NULL};

/* What the well-known allocators run by themselves, at a thread's end or in the background. */
static const char *const program_hazards[] = {
    "je_*", "_rjem_*", "tsd_*", "background_thread*", "_ZN8tcmalloc*", "_mi_*", "mi_*", NULL};

static bool is_named(const struct module_files *files, uint64_t offset, const char *const *patterns)
{
    const char *name = symbol_table_find(&files->symbols, offset);
    for (; name && *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

static bool is_hazard(const struct inferior *inferior, uintptr_t address)
{
    return range_holds(inferior->loader, address) || range_holds(inferior->allocator, address) ||
           address_ranges_find(&inferior->planning.entered, address) ||
           (range_holds(inferior->libc, address) &&
            is_named(&inferior->libc_files, address - inferior->libc_bias, libc_hazards)) ||
           (inferior->program &&
            is_named(inferior->program, address - inferior->program_bias, program_hazards));
}

/* The kernel must see a thread go on inside a restartable sequence, in order to abort that. */
static bool is_in_restartable_sequence(const struct inferior *inferior, const struct tracee *tracee)
{
    uint64_t configuration[3] = {0}; /* It starts with the address of the thread's area. */
    struct rseq_cs sequence;
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->thread, sizeof configuration, configuration);
    uintptr_t current =
        remote_word(&inferior->remote, configuration[0] + offsetof(struct rseq, rseq_cs));
    return current && remote_read(&inferior->remote, current, &sequence, sizeof sequence) &&
           tracee->registers.program_counter - sequence.start_ip < sequence.post_commit_offset;
}

static bool has_stack_to_spare(const struct inferior *inferior, const struct tracee *tracee)
{
    const struct registers *registers = &tracee->registers;
    const struct mapping *stack = mapping_at(&inferior->mappings, registers->stack_pointer);
    return stack && (strcmp(stack->name, "[stack]") == 0 ||
                     (range_holds(stack->range, registers->thread_pointer) &&
                      tracee->thread != inferior->remote.pid &&
                      registers->stack_pointer - stack->range.start > REMOTE_CALL_STACK_BYTES));
}

bool can_make_remote_calls(const struct inferior *inferior, const struct tracee *tracee)
{
    return has_stack_to_spare(inferior, tracee) && !is_in_restartable_sequence(inferior, tracee);
}

/* These only wrap a system call, so libc holds no lock if the program itself has called one. */
static bool is_in_leaf_of_libc(const struct inferior *inferior, const struct backtrace *backtrace)
{
    static const char *const leaves[] = {"read",    "write",  "sched_yield",   "getp*id",
                                         "syscall", "*poll*", "select",        "recv*",
                                         "send*",   "*sleep", "clock_gettime", NULL};
    const uintptr_t *addresses = backtrace->addresses.items;
    return backtrace->addresses.count > 1 && !range_holds(inferior->libc, addresses[1]) &&
           is_named(&inferior->libc_files, addresses[0] - inferior->libc_bias, leaves);
}

/* Where the call before this return address led, if it went through the GOT; or 0. */
static uintptr_t imported_callee(const struct remote *remote, uintptr_t return_address)
{
    static const unsigned char call_slot[] = {0xFF, 0x15}, jump_slot[] = {0xFF, 0x25};
    enum { SLOT_USE_BYTES = 6, CALL_OPCODE = 0xE8, MOST_PREFIX_BYTES = 5 };
    unsigned char code[MOST_PREFIX_BYTES + SLOT_USE_BYTES];
    int32_t distance;
    remote_read(remote, return_address - SLOT_USE_BYTES, code, SLOT_USE_BYTES);
    memcpy(&distance, code + sizeof call_slot, sizeof distance);
    uintptr_t target = return_address + (uintptr_t)distance;
    if (memcmp(code, call_slot, sizeof call_slot) == 0)
        return remote_word(remote, target);
    if (code[1] != CALL_OPCODE || !remote_read(remote, target, code, sizeof code))
        return 0;
    const unsigned char *jump =
        memmem(code, MOST_PREFIX_BYTES + sizeof jump_slot, jump_slot, sizeof jump_slot);
    if (!jump)
        return 0;
    memcpy(&distance, jump + sizeof jump_slot, sizeof distance);
    return remote_word(remote,
                       target + (uintptr_t)(jump - code) + SLOT_USE_BYTES + (uintptr_t)distance);
}

/* An import that leads to no exported function is one that libc chose for this processor: memset,
 * memcpy or their kin. A program may spend all its time there. */
static bool is_in_string_function(const struct inferior *inferior,
                                  const struct backtrace *backtrace)
{
    if (backtrace->addresses.count < 2 ||
        range_holds(inferior->libc, backtrace->addresses.items[1]))
        return false;
    uintptr_t callee = imported_callee(&inferior->remote, backtrace->addresses.items[1] + 1);
    return range_holds(inferior->libc, callee) &&
           !symbol_table_find(&inferior->libc_files.symbols, callee - inferior->libc_bias);
}

/* Most of libc has no symbols, so a thread there is trusted only while it waits for something other
 * than a lock. Generated code cuts a stack short; the search is first patient for a whole one. */
static bool is_safe(const struct inferior *inferior, struct unwinder *unwinder,
                    const struct tracee *tracee, bool wants_whole_stack)
{
    if (!can_make_remote_calls(inferior, tracee) || waits_for_lock(tracee))
        return false;
    const struct backtrace *backtrace = unwinder_walk(unwinder, tracee);
    const uintptr_t *addresses = backtrace->addresses.items;
    if (backtrace->has_signal_frame || (wants_whole_stack && !backtrace->is_whole))
        return false;
    for (size_t i = 0; i < backtrace->addresses.count; i++)
        if (is_hazard(inferior, addresses[i]))
            return false;
    if (is_asleep(tracee))
        return true;
    return !range_holds(inferior->libc, addresses[0]) || is_in_leaf_of_libc(inferior, backtrace) ||
           is_in_string_function(inferior, backtrace);
}

struct search {
    struct inferior *inferior;
    struct unwinder *unwinder;
    struct tracee *tracee;
    int round, refusal;
    bool is_found;
};

/* A thread that sleeps is preferred, as the program's work need not wait for it. The main thread is
 * avoided while there are others; tracee.h says why. */
static void try_thread(pid_t thread, void *context)
{
    struct search *search = context;
    if (search->is_found || search->refusal || (search->round == 0 && proc_state(thread) != 'S'))
        return;
    if (search->round < ROUNDS_WITHOUT_MAIN && thread == search->inferior->remote.pid &&
        proc_status_number(thread, "Threads") > 1)
        return;
    int cause = tracee_seize(search->tracee, thread, search->inferior->libc);
    search->refusal = cause == ESRCH ? 0 : cause;
    search->is_found =
        tracee_await(search->tracee, monotonic_ns() + LONGEST_SEARCH_NS) == TRACEE_STOPPED &&
        is_safe(search->inferior, search->unwinder, search->tracee, search->round < PATIENT_ROUNDS);
    if (!search->is_found)
        tracee_release(search->tracee);
}

bool stop_at_safe_point(struct inferior *inferior, struct tracee *tracee, struct error *error)
{
    struct search search = {inferior, unwinder_new(inferior), .tracee = tracee};
    for (uint64_t end_ns = monotonic_ns() + LONGEST_SEARCH_NS;
         !search.is_found && !search.refusal && monotonic_ns() < end_ns; search.round++) {
        if (search.round > 1)
            tracees_follow(EVEN_WITH_NONE, -1, monotonic_ns() + ROUND_GAP_NS);
        if (search.round % PATIENT_ROUNDS == PATIENT_ROUNDS - 1) {
            unwinder_free(search.unwinder);
            inferior_refresh(inferior);
            search.unwinder = unwinder_new(inferior);
        }
        proc_visit_threads(inferior->remote.pid, try_thread, &search);
        search.refusal = proc_state(inferior->remote.pid) == 'X' ? ESRCH : search.refusal;
    }
    unwinder_free(search.unwinder);
    if (search.is_found)
        return true;
    if (search.refusal)
        return remote_refusal(inferior->remote.pid, search.refusal, error);
    error_set(error,
              "cannot attach to process %d: none of its threads comes to a safe place; all stay in "
              "the allocator, the loader, a signal handler, a wait for a lock, or on a small stack "
              "or a coroutine's",
              (int)inferior->remote.pid);
    error->hint = "try again, or start it with 'massline run'";
    return false;
}
