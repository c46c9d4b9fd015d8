#include "analyzer/attach/backtrace.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <string.h>

enum { MOST_FRAMES = 4096 };

struct walker {
    const struct host *host;
    Dwfl *session;
    const struct tracee *tracee;
    struct backtrace backtrace;
};

/* libdw itself reads the vDSO, and a file that is out of reach, from the process's memory. */
static int find_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                     char **path, Elf **elf)
{
    const struct host *host = *data;
    const struct loaded_file *file = loaded_file_at(&host->mappings, base);
    *path = file ? loaded_file_path(&host->remote, file) : NULL;
    return *path ? open(*path, O_RDONLY | O_CLOEXEC)
                 : dwfl_linux_proc_find_elf(module, data, name, base, path, elf);
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)data, (void)name, (void)base;
    (void)path, (void)link, (void)checksum, (void)found;
    return -1;
}

static int introduce_host(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                          void *host)
{
    (void)module, (void)name, (void)base;
    *data = host;
    return DWARF_CB_OK;
}

static pid_t next_thread(Dwfl *session, void *walker, void **thread)
{
    (void)session;
    pid_t next = *thread ? 0 : ((struct walker *)walker)->tracee->thread;
    *thread = walker;
    return next;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *walker)
{
    (void)session;
    return remote_read(&((struct walker *)walker)->host->remote, address, word, sizeof *word);
}

static bool give_registers(Dwfl_Thread *thread, void *walker)
{
    const struct registers *registers = &((struct walker *)walker)->tracee->registers;
    Dwarf_Word words[MAX_DWARF_REGISTERS];
    dwfl_thread_state_register_pc(thread, registers->program_counter);
    return dwfl_thread_state_registers(thread, 0, registers_by_dwarf_number(registers, words),
                                       words);
}

struct walker *walker_new(const struct host *host)
{
    static const Dwfl_Callbacks finders = {.find_elf = find_file,
                                           .find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks readers = {.next_thread = next_thread,
                                                  .memory_read = read_word,
                                                  .set_initial_registers = give_registers};
    struct walker *walker = xmalloc(sizeof *walker);
    *walker = (struct walker){host, .session = dwfl_begin(&finders)};
    for (size_t i = 0; i < host->mappings.files.count; i++) {
        const struct loaded_file *file = &host->mappings.files.items[i];
        dwfl_report_module(walker->session, file->first->name, file->range.start, file->range.end);
    }
    for (size_t i = 0; i < host->mappings.list.count; i++) {
        const struct mapping *mapping = &host->mappings.list.items[i];
        char *name = strcmp(mapping->name, "[vdso]") == 0
                         ? xasprintf("[vdso: %d]", (int)host->remote.thread)
                         : NULL;
        if (name)
            dwfl_report_module(walker->session, name, mapping->range.start, mapping->range.end);
        free(name);
    }
    dwfl_report_end(walker->session, NULL, NULL);
    dwfl_getmodules(walker->session, introduce_host, (void *)host, 0);
    dwfl_attach_state(walker->session, host->libc_files.binary->elf, host->remote.pid, &readers,
                      walker);
    return walker;
}

void walker_free(struct walker *walker)
{
    dwfl_end(walker->session);
    array_free(&walker->backtrace.addresses);
    free(walker);
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct walker *walker = context;
    struct backtrace *backtrace = &walker->backtrace;
    Dwarf_Addr address;
    if (!dwfl_frame_pc(frame, &address, NULL) || backtrace->addresses.count == MOST_FRAMES)
        return DWARF_CB_ABORT;
    bool is_exact =
        backtrace->addresses.count == 0 ||
        backtrace->addresses.items[backtrace->addresses.count - 1] == walker->host->signal_return;
    backtrace->has_signal_frame |= address == walker->host->signal_return;
    array_push(&backtrace->addresses,
               address - !(is_exact || address == walker->host->signal_return));
    return DWARF_CB_OK;
}

const struct backtrace *walker_walk(struct walker *walker, const struct tracee *tracee)
{
    struct backtrace *backtrace = &walker->backtrace;
    walker->tracee = tracee;
    backtrace->addresses.count = 0;
    backtrace->has_signal_frame = false;
    backtrace->is_whole =
        dwfl_getthread_frames(walker->session, tracee->thread, add_frame, walker) == 0;
    if (backtrace->addresses.count == 0)
        array_push(&backtrace->addresses, tracee->registers.program_counter);
    return backtrace;
}
