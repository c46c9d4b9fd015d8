#include "analyzer/attach/inferior.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/patching/code.h"
#include "analyzer/patching/lookup.h"
#include "analyzer/patching/trampoline.h"
#include "analyzer/proc/process.h"
#include "attachment.h"

enum { MOST_MODULES = 1 << 16, MOST_TAGS = 1 << 10, ERRNO_CODE_BYTES = 24 };

/* About twice what the library and its first tables take. */
enum { NEEDED_DATA_KIB = 16 << 10, NEEDED_ADDRESS_SPACE_KIB = 36 << 10 };
enum { ARENA_KIB = 64 << 10 };

static bool refuse(struct error *error, const struct inferior *inferior, const char *cause,
                   const char *remedy)
{
    error_set(error, "cannot attach to process %d: %s", (int)inferior->remote.pid, cause);
    error->hint = remedy;
    return false;
}

void inferior_refresh(struct inferior *inferior)
{
    mappings_free(&inferior->mappings);
    inferior->remote.thread = proc_living_thread(inferior->remote.pid);
    inferior->mappings = mappings_read(&inferior->remote, MAPPINGS_ONLY);
}

static const struct loaded_file *file_named(const struct inferior *inferior, const char *start)
{
    for (size_t i = 0; i < inferior->mappings.files.count; i++)
        if (strncmp(lbasename(inferior->mappings.files.items[i].first->name), start,
                    strlen(start)) == 0)
            return &inferior->mappings.files.items[i];
    return NULL;
}

const struct loaded_file *inferior_attached_library(const struct inferior *inferior)
{
    return file_named(inferior, lbasename(ATTACHED_LIBRARY_MAPPING));
}

static bool check_state(const struct inferior *inferior, struct error *error)
{
    pid_t thread = inferior->remote.thread;
    char state = proc_state(thread), *status = proc_text(thread, "status");
    const char *features = strstr(status, "\nx86_Thread_features:");
    bool has_shadow_stack = features && strncmp(features + strlen("\nx86_Thread_features:\t"),
                                                "shstk", strlen("shstk")) == 0;
    bool is_traced = proc_field(status, "TracerPid") > 0;
    free(status);
    if (is_traced)
        return remote_refusal(inferior->remote.pid, EPERM, error);
    if (state == 'T')
        return refuse(error, inferior, "it is stopped", "let it go on with 'kill -CONT PID'");
    if (has_shadow_stack)
        return refuse(error, inferior, "it has a shadow stack", "start it with 'massline run'");
    return true;
}

static bool has_room(pid_t thread, const char *limit_name, const char *use_name, long needed_kib)
{
    char *limits = proc_text(thread, "limits"), *end = NULL;
    const char *row = strstr(limits, limit_name);
    unsigned long long limit = row ? strtoull(row + strlen(limit_name), &end, 10) : 0;
    bool is_unlimited = !row || end == row + strlen(limit_name);
    free(limits);
    return is_unlimited || (long)(limit >> 10) - proc_status_number(thread, use_name) >= needed_kib;
}

/* Other threads run during the attach, so even one that failed and took all back could starve
 * them. */
static bool check_limits(const struct inferior *inferior, struct error *error)
{
    pid_t thread = inferior->remote.thread;
    /* glibc reserves an arena for a thread that allocates for the first time. */
    long arena_kib = proc_status_number(thread, "Threads") > 1 ? ARENA_KIB : 0;
    return (has_room(thread, "Max data size", "VmData", NEEDED_DATA_KIB) &&
            has_room(thread, "Max address space", "VmSize",
                     NEEDED_ADDRESS_SPACE_KIB + arena_kib)) ||
           refuse(error, inferior, "it is too near its limit on memory to share that with massline",
                  "raise the limit with 'prlimit --pid PID --data=... --as=...'");
}

/* A 64-bit process has its stack above this. */
static bool is_32_bit(const struct inferior *inferior)
{
    size_t count = inferior->mappings.list.count;
    return count > 0 && inferior->mappings.list.items[count - 1].range.start <= UINT32_MAX;
}

static bool check_libraries(const struct inferior *inferior, struct error *error)
{
    if (file_named(inferior, "libmassline.so"))
        return refuse(error, inferior, "it is already being profiled",
                      "use 'massline top' or 'massline snapshot'");
    if (file_named(inferior, "ld-musl") ||
        file_named(inferior, "libc.so") != file_named(inferior, "libc.so.6"))
        return refuse(error, inferior, "it runs on musl, and massline needs glibc",
                      "build it for glibc");
    if (is_32_bit(inferior))
        return refuse(error, inferior, "it is a 32-bit program", "build it for 64 bits");
    if (file_named(inferior, "libc-2."))
        return refuse(error, inferior, "its glibc is older than 2.34", "run it on a newer system");
    if (!file_named(inferior, "libc.so.6") || !file_named(inferior, "ld-linux-x86-64"))
        return refuse(error, inferior,
                      "it is statically linked, so it cannot load massline's library",
                      "link it dynamically; for Go, whose own heap is not malloc's, use pprof");
    if (file_named(inferior, "libasan") || file_named(inferior, "libtsan") ||
        file_named(inferior, "liblsan") || file_named(inferior, "vgpreload"))
        return refuse(error, inferior,
                      "it runs under a sanitizer or Valgrind, which replaces malloc",
                      "run it without");
    return true;
}

/* Finds the code that calls rt_sigreturn. Signal handlers return to it, so every libc has it. */
static uintptr_t find_signal_return(const struct inferior *inferior)
{
    static const unsigned char code[] = {0x0F, 0, 0, 0, 0x0F, 0x05},
                               starts[][3] = {{0x48, 0xC7, 0xC0}, {0xB8}};
    uintptr_t found = 0;
    for (const struct mapping *at = inferior->mappings.list.items;
         !found && at < inferior->mappings.list.items + inferior->mappings.list.count; at++) {
        if (!at->is_executable || !range_holds(inferior->libc, at->range.start))
            continue;
        size_t size = at->range.end - at->range.start;
        unsigned char *text = xmalloc(size), *hit = text + sizeof *starts;
        remote_read(&inferior->remote, at->range.start, text, size);
        for (; !found && (hit = memmem(hit, size - (size_t)(hit - text), code, sizeof code));
             hit++) {
            size_t back = memcmp(hit - sizeof *starts, starts[0], sizeof *starts) == 0
                              ? sizeof *starts
                              : hit[-1] == starts[1][0];
            found = back ? at->range.start + (size_t)(hit - text) - back : 0;
        }
        free(text);
    }
    return found;
}

/* __errno_location adds the thread pointer to a word that the loader has filled in. */
static intptr_t find_errno(const struct inferior *inferior, const struct module_files *libc)
{
    uint64_t start = lookup_export(libc->binary, "__errno_location");
    struct instruction instruction;
    for (uint64_t at = start;
         start && at < start + ERRNO_CODE_BYTES && code_decode(libc, at, &instruction);
         at += instruction.size)
        if (instruction.operand)
            return (intptr_t)remote_word(&inferior->remote,
                                         inferior->libc_bias + instruction.operand);
    return 0;
}

/* A thread-local symbol's value is its offset in the module's block. */
static intptr_t find_dlerror_state(const struct inferior *inferior)
{
    uint64_t state = lookup_export(inferior->libc_files.binary, "__libc_dlerror_result"),
             error_number = lookup_export(inferior->libc_files.binary, "errno");
    return state ? inferior->errno_offset + (intptr_t)(state - error_number) : 0;
}

static struct elf_file *open_binary(const struct inferior *inferior, const struct loaded_file *file)
{
    char *path = loaded_file_path(&inferior->remote, file);
    struct elf_file *binary = path ? elf_file_open(path) : NULL;
    free(path);
    return binary;
}

/* Only exports: a library's debug file would take long, and tell nothing more. */
static struct module_files read_exports(struct elf_file *binary)
{
    struct module_files files = {.binary = binary};
    symbol_table_read_exports(&files.symbols, binary);
    return files;
}

static bool open_libc(struct inferior *inferior, struct error *error)
{
    static const char *const names[LIBC_FUNCTIONS] = {"memfd_create", "dlopen", "dlclose",
                                                      "dlerror", "syscall"};
    const struct loaded_file *libc = file_named(inferior, "libc.so.6");
    inferior->libc = libc->range;
    inferior->libc_bias = libc->bias;
    inferior->loader = file_named(inferior, "ld-linux-x86-64")->range;
    inferior->libc_files = read_exports(open_binary(inferior, libc));
    if (!inferior->libc_files.binary)
        return refuse(error, inferior, "its libc has been replaced or cannot be read",
                      "run massline as root");
    if (!code_prepare(error))
        return false;
    bool is_whole = (inferior->signal_return = find_signal_return(inferior)) &&
                    (inferior->errno_offset = find_errno(inferior, &inferior->libc_files)) &&
                    (inferior->dlerror_offset = find_dlerror_state(inferior));
    for (int i = 0; i < LIBC_FUNCTIONS; i++) {
        uint64_t address = lookup_export(inferior->libc_files.binary, names[i]);
        inferior->functions[i] = libc->bias + address;
        is_whole &= address != 0;
    }
    return is_whole || refuse(error, inferior, "its libc is not one that massline knows",
                              "start it with 'massline run'");
}

/* The loader's list, whose order decides whose malloc is used. The program is its first. */
static uintptr_t first_link_map(const struct inferior *inferior)
{
    for (size_t i = 0; i < inferior->mappings.files.count; i++) {
        Elf64_Dyn tag = {.d_tag = DT_NEEDED};
        for (uintptr_t at = inferior->mappings.files.items[i].dynamic,
                       end = at + MOST_TAGS * sizeof tag;
             at && at < end && tag.d_tag != DT_NULL; at += sizeof tag)
            if (remote_read(&inferior->remote, at, &tag, sizeof tag) && tag.d_tag == DT_DEBUG &&
                tag.d_un.d_ptr)
                return remote_word(&inferior->remote,
                                   tag.d_un.d_ptr + offsetof(struct r_debug, r_map));
    }
    return 0;
}

static const struct loaded_file *file_of_link_map(const struct inferior *inferior, uintptr_t map)
{
    return loaded_file_at(&inferior->mappings,
                          remote_word(&inferior->remote, map + offsetof(struct link_map, l_ld)));
}

uintptr_t inferior_attached_handle(const struct inferior *inferior)
{
    const struct loaded_file *library = inferior_attached_library(inferior);
    uintptr_t map = library ? first_link_map(inferior) : 0;
    for (int count = 0; map && count < MOST_MODULES; count++) {
        if (file_of_link_map(inferior, map) == library)
            return map;
        map = remote_word(&inferior->remote, map + offsetof(struct link_map, l_next));
    }
    return 0;
}

static void plan_library(struct inferior *inferior, uintptr_t map)
{
    for (int count = 0;
         count < MOST_MODULES &&
         (map = remote_word(&inferior->remote, map + offsetof(struct link_map, l_next)));
         count++) {
        const struct loaded_file *file = file_of_link_map(inferior, map);
        struct elf_file *binary = file ? open_binary(inferior, file) : NULL;
        if (!binary || !lookup_export(binary, "malloc")) {
            elf_file_close(binary);
            continue;
        }
        struct module_files files = read_exports(binary);
        plan_patches(&inferior->planning, &files, file->bias, ROLE_ALLOCATOR);
        if (file->range.start != inferior->libc.start)
            inferior->allocator = file->range;
        module_files_close(&files);
        return;
    }
}

/* Adds nothing for a file that has been examined before. */
static void plan_inside_library(struct inferior *inferior, const struct loaded_file *file,
                                struct planning *planning)
{
    if (id_map_get(&inferior->examined, file->dynamic) != NO_ID ||
        file->range.start == inferior->libc.start ||
        file->range.start == inferior->allocator.start ||
        file == inferior_attached_library(inferior))
        return;
    id_map_intern(&inferior->examined, file->dynamic, 0);
    struct module_files files = {.binary = open_binary(inferior, file)};
    if (files.binary && library_may_hold_allocator(files.binary)) {
        symbol_table_read(&files.symbols, files.binary, NULL);
        plan_patches(planning, &files, file->bias, ROLE_LIBRARY);
    }
    module_files_close(&files);
}

/* If the plan was empty, returns the first library that has an allocator inside, or NULL. */
static const struct loaded_file *plan_other_libraries(struct inferior *inferior, uintptr_t map,
                                                      struct planning *planning)
{
    const struct loaded_file *first = NULL;
    for (int count = 0;
         map && count < MOST_MODULES &&
         (map = remote_word(&inferior->remote, map + offsetof(struct link_map, l_next)));
         count++) {
        const struct loaded_file *file = file_of_link_map(inferior, map);
        if (file)
            plan_inside_library(inferior, file, planning);
        if (!first && (planning->plan->count > 0 || planning->plan->problem[0]))
            first = file;
    }
    return first;
}

const char *inferior_find_late_allocator(struct inferior *inferior)
{
    struct planning trial = {.plan = xcalloc(1, sizeof *trial.plan),
                             .hooks_python = inferior->planning.hooks_python,
                             .is_attaching = true};
    inferior_refresh(inferior);
    const struct loaded_file *file =
        plan_other_libraries(inferior, first_link_map(inferior), &trial);
    address_ranges_free(&trial.entered);
    free(trial.plan);
    return file ? file->first->name : NULL;
}

static bool program_may_hold_allocator(const struct inferior *inferior,
                                       const struct elf_file *binary)
{
    if (may_hold_allocator(binary))
        return true;
    if (elf_file_section(binary, ".symtab"))
        return false;
    struct elf_file *debug = symbolizer_find_debug_file(inferior->symbolizer, binary);
    bool may_hold = may_hold_allocator(debug) || elf_file_section(binary, ".gnu_debugdata");
    elf_file_close(debug);
    return may_hold;
}

/* Adds all of these functions of libc to the plan, or none. */
static bool plan_libc_calls(struct inferior *inferior, const char *const *names)
{
    struct patch_plan *plan = inferior->planning.plan;
    uint32_t count = plan->count;
    for (; *names; names++) {
        struct patch patch = {.address = lookup_export(inferior->libc_files.binary, *names),
                              .is_main = true};
        snprintf(patch.name, sizeof patch.name, "%s", *names);
        const struct numbered_range *function =
            address_ranges_find(&inferior->libc_files.symbols.functions, patch.address);
        if (!function || count == MAX_PATCHES ||
            trampoline_build(&inferior->libc_files, &patch, function->end))
            return false;
        patch.address += inferior->libc_bias;
        plan->patches[count++] = patch;
    }
    plan->count = count;
    return true;
}

/* An attach that was killed leaves its jumps, which are taken out before the new ones go in. Each
 * leads to a stub whose first instruction loads an address inside massline's library. */
static bool is_patched_by_another(const struct inferior *inferior, const struct patch *patch)
{
    enum { LOAD_OPCODE_BYTES = 2 };
    uint8_t now[JUMP_BYTES];
    if (!remote_read_protected(&inferior->remote, patch->address, now, sizeof now))
        return true;
    if (memcmp(now, patch->original, sizeof now) == 0)
        return false;
    int32_t distance;
    memcpy(&distance, now + 1, sizeof distance);
    uintptr_t stub = patch->address + JUMP_BYTES + (uintptr_t)(intptr_t)distance;
    const struct loaded_file *library = inferior_attached_library(inferior);
    return !library ||
           !range_holds(library->range, remote_word(&inferior->remote, stub + LOAD_OPCODE_BYTES));
}

/* Libraries such as UCX patch mmap themselves. The heap is then recorded without the mappings. */
static void plan_mapping_calls(struct inferior *inferior)
{
    static const char *const names[] = {"mmap",  "munmap", "mremap", "madvise", "shmat",
                                        "shmdt", "sbrk",   "brk",    NULL};
    struct patch_plan *plan = inferior->planning.plan;
    uint32_t first = plan->count;
    plan_libc_calls(inferior, names);
    for (uint32_t i = first; i < plan->count; i++)
        if (is_patched_by_another(inferior, &plan->patches[i]))
            plan->count = first;
}

/* The library must hear of a seccomp filter before it comes into force, and keep to it. */
static bool plan_sandbox_calls(struct inferior *inferior, struct error *error)
{
    static const char *const names[] = {"prctl", "syscall", NULL};
    return plan_libc_calls(inferior, names) ||
           refuse(error, inferior, "its libc's prctl or syscall cannot be patched",
                  "start it with 'massline run'");
}

/* The main allocator's patches come first in the plan. */
static bool plan(struct inferior *inferior, struct error *error)
{
    struct patch_plan *patches = inferior->planning.plan = xcalloc(1, sizeof *patches);
    uintptr_t map = first_link_map(inferior);
    const struct loaded_file *program = map ? file_of_link_map(inferior, map) : NULL;
    struct elf_file *binary = program ? open_binary(inferior, program) : NULL;
    if (!binary)
        return refuse(error, inferior, "its program cannot be read, or is still being loaded",
                      "try again, or run massline as root");
    bool has_own_malloc = lookup_export(binary, "malloc") != 0;
    struct module_files *files = program_may_hold_allocator(inferior, binary)
                                     ? symbolizer_open_file(inferior->symbolizer, binary->path)
                                     : NULL;
    elf_file_close(binary);
    if (!has_own_malloc)
        plan_library(inferior, map);
    if (files && (has_own_malloc || patches->count > 0))
        plan_patches(&inferior->planning, files, program->bias, ROLE_PROGRAM);
    if (patches->count > 0)
        plan_other_libraries(inferior, map, &inferior->planning);
    inferior->program = has_own_malloc ? files : NULL;
    inferior->program_bias = program->bias;
    address_ranges_sort(&inferior->planning.entered);
    if (patches->count > 0) {
        if (!plan_sandbox_calls(inferior, error))
            return false;
        plan_mapping_calls(inferior);
        return true;
    }
    error_set(error, "cannot attach to process %d: its allocator cannot be patched: %s",
              (int)inferior->remote.pid,
              patches->problem[0] ? patches->problem : "it has no symbols");
    error->hint = "start it with 'massline run'";
    return false;
}

bool inferior_open(struct inferior *inferior, pid_t pid, struct symbolizer *symbolizer,
                   bool hooks_python, struct error *error)
{
    *inferior = (struct inferior){.remote = {pid, pid, -1},
                                  .symbolizer = symbolizer,
                                  .planning = {.hooks_python = hooks_python, .is_attaching = true}};
#ifndef __x86_64__
    return refuse(error, inferior, "attach is not supported on aarch64",
                  "start the program with 'massline run'");
#endif
    long group = proc_status_number(pid, "Tgid");
    if (group > 0 && group != pid)
        return refuse(error, inferior, "that is a thread's id", "give its process's");
    if (!remote_open(&inferior->remote, pid, error) || !check_state(inferior, error))
        return false;
    inferior_refresh(inferior);
    return check_libraries(inferior, error) && check_limits(inferior, error) &&
           open_libc(inferior, error) && plan(inferior, error);
}
