#include "analyzer/attach/backtrace.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <string.h>

#include "analyzer/symbols/symbol_table.h"

enum { MOST_FRAMES = 4096 };

struct unwinder {
    const struct inferior *inferior;
    Dwfl *session;
    const struct tracee *tracee;
    struct backtrace backtrace;
};

/* libdw itself reads the vDSO, and a file that is out of reach, from the process's memory. */
static int find_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                     char **path, Elf **elf)
{
    const struct inferior *inferior = *data;
    const struct loaded_file *file = loaded_file_at(&inferior->mappings, base);
    *path = file ? loaded_file_path(&inferior->remote, file) : NULL;
    return *path ? open(*path, O_RDONLY | O_CLOEXEC)
                 : dwfl_linux_proc_find_elf(module, data, name, base, path, elf);
}

static int give_inferior(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                         void *inferior)
{
    (void)module, (void)name, (void)base;
    *data = inferior;
    return DWARF_CB_OK;
}

static pid_t next_thread(Dwfl *session, void *unwinder, void **thread)
{
    (void)session;
    pid_t next = *thread ? 0 : ((struct unwinder *)unwinder)->tracee->thread;
    *thread = unwinder;
    return next;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *unwinder)
{
    (void)session;
    return remote_read(&((struct unwinder *)unwinder)->inferior->remote, address, word,
                       sizeof *word);
}

static bool give_registers(Dwfl_Thread *thread, void *unwinder)
{
    const struct registers *registers = &((struct unwinder *)unwinder)->tracee->registers;
    Dwarf_Word words[MAX_DWARF_REGISTERS];
    dwfl_thread_state_register_pc(thread, registers->program_counter);
    return dwfl_thread_state_registers(thread, 0, registers_by_dwarf_number(registers, words),
                                       words);
}

struct unwinder *unwinder_new(const struct inferior *inferior)
{
    static const Dwfl_Callbacks finders = {.find_elf = find_file,
                                           .find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks readers = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = give_registers};
    struct unwinder *unwinder = xmalloc(sizeof *unwinder);
    *unwinder = (struct unwinder){inferior, .session = dwfl_begin(&finders)};
    for (size_t i = 0; i < inferior->mappings.files.count; i++) {
        const struct loaded_file *file = &inferior->mappings.files.items[i];
        dwfl_report_module(unwinder->session, file->first->name, file->range.start,
                           file->range.end);
    }
    for (size_t i = 0; i < inferior->mappings.list.count; i++) {
        const struct mapping *mapping = &inferior->mappings.list.items[i];
        char *name = strcmp(mapping->name, "[vdso]") == 0
                         ? xasprintf("[vdso: %d]", (int)inferior->remote.thread)
                         : NULL;
        if (name)
            dwfl_report_module(unwinder->session, name, mapping->range.start, mapping->range.end);
        free(name);
    }
    dwfl_report_end(unwinder->session, NULL, NULL);
    dwfl_getmodules(unwinder->session, give_inferior, (void *)inferior, 0);
    dwfl_attach_state(unwinder->session, inferior->libc_files.binary->elf, inferior->remote.pid,
                      &readers, unwinder);
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    dwfl_end(unwinder->session);
    array_free(&unwinder->backtrace.addresses);
    free(unwinder);
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinder *unwinder = context;
    struct backtrace *backtrace = &unwinder->backtrace;
    Dwarf_Addr address;
    if (!dwfl_frame_pc(frame, &address, NULL) || backtrace->addresses.count == MOST_FRAMES)
        return DWARF_CB_ABORT;
    bool is_exact = backtrace->addresses.count == 0 ||
                    backtrace->addresses.items[backtrace->addresses.count - 1] ==
                        unwinder->inferior->signal_return;
    backtrace->has_signal_frame |= address == unwinder->inferior->signal_return;
    array_push(&backtrace->addresses,
               address - !(is_exact || address == unwinder->inferior->signal_return));
    return DWARF_CB_OK;
}

const struct backtrace *unwinder_walk(struct unwinder *unwinder, const struct tracee *tracee)
{
    struct backtrace *backtrace = &unwinder->backtrace;
    unwinder->tracee = tracee;
    backtrace->addresses.count = 0;
    backtrace->has_signal_frame = false;
    backtrace->is_whole =
        dwfl_getthread_frames(unwinder->session, tracee->thread, add_frame, unwinder) == 0;
    if (backtrace->addresses.count == 0)
        array_push(&backtrace->addresses, tracee->registers.program_counter);
    return backtrace;
}
