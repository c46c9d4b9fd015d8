#include "analyzer/attach/host.h"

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

static bool refuse(struct error *error, const struct host *host, const char *cause,
                   const char *remedy)
{
    error_set(error, "cannot attach to process %d: %s", (int)host->remote.pid, cause);
    error->hint = remedy;
    return false;
}

void host_refresh(struct host *host)
{
    mappings_free(&host->mappings);
    host->remote.thread = proc_living_thread(host->remote.pid);
    host->mappings = mappings_read(&host->remote, MAPPINGS_ONLY);
}

static const struct loaded_file *file_named(const struct host *host, const char *start)
{
    for (size_t i = 0; i < host->mappings.files.count; i++)
        if (strncmp(lbasename(host->mappings.files.items[i].first->name), start, strlen(start)) ==
            0)
            return &host->mappings.files.items[i];
    return NULL;
}

const struct loaded_file *host_attached_library(const struct host *host)
{
    return file_named(host, lbasename(ATTACHED_LIBRARY_MAPPING));
}

static bool check_state(const struct host *host, struct error *error)
{
    pid_t thread = host->remote.thread;
    char state = proc_state(thread), *status = proc_text(thread, "status");
    const char *features = strstr(status, "\nx86_Thread_features:");
    bool has_shadow_stack = features && strncmp(features + strlen("\nx86_Thread_features:\t"),
                                                "shstk", strlen("shstk")) == 0;
    bool is_traced = proc_field(status, "TracerPid") > 0;
    free(status);
    if (is_traced)
        return remote_refusal(host->remote.pid, EPERM, error);
    if (state == 'T')
        return refuse(error, host, "it is stopped", "let it go on with 'kill -CONT PID'");
    if (has_shadow_stack)
        return refuse(error, host, "it has a shadow stack", "start it with 'massline run'");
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
static bool check_limits(const struct host *host, struct error *error)
{
    pid_t thread = host->remote.thread;
    return (has_room(thread, "Max data size", "VmData", NEEDED_DATA_KIB) &&
            has_room(thread, "Max address space", "VmSize", NEEDED_ADDRESS_SPACE_KIB)) ||
           refuse(error, host, "it is too near its limit on memory to share that with massline",
                  "raise the limit with 'prlimit --pid PID --data=... --as=...'");
}

/* A 64-bit process has its stack above this. */
static bool is_32_bit(const struct host *host)
{
    size_t count = host->mappings.list.count;
    return count > 0 && host->mappings.list.items[count - 1].range.start <= UINT32_MAX;
}

static bool check_libraries(const struct host *host, struct error *error)
{
    if (file_named(host, "libmassline.so"))
        return refuse(error, host, "it is already being profiled",
                      "use 'massline top' or 'massline snapshot'");
    if (file_named(host, "ld-musl") || file_named(host, "libc.so") != file_named(host, "libc.so.6"))
        return refuse(error, host, "it runs on musl, and massline needs glibc",
                      "build it for glibc");
    if (is_32_bit(host))
        return refuse(error, host, "it is a 32-bit program", "build it for 64 bits");
    if (file_named(host, "libc-2."))
        return refuse(error, host, "its glibc is older than 2.34", "run it on a newer system");
    if (!file_named(host, "libc.so.6") || !file_named(host, "ld-linux-x86-64"))
        return refuse(error, host, "it is statically linked, so it cannot load massline's library",
                      "link it dynamically; for Go, whose own heap is not malloc's, use pprof");
    if (file_named(host, "libasan") || file_named(host, "libtsan") || file_named(host, "liblsan") ||
        file_named(host, "vgpreload"))
        return refuse(error, host, "it runs under a sanitizer or Valgrind, which replaces malloc",
                      "run it without");
    return true;
}

/* The kernel's frames return through this, so every libc has it. */
static uintptr_t find_signal_return(const struct host *host)
{
    static const unsigned char code[] = {0x0F, 0, 0, 0, 0x0F, 0x05},
                               starts[][3] = {{0x48, 0xC7, 0xC0}, {0xB8}};
    uintptr_t found = 0;
    for (const struct mapping *at = host->mappings.list.items;
         !found && at < host->mappings.list.items + host->mappings.list.count; at++) {
        if (!at->is_executable || !range_holds(host->libc, at->range.start))
            continue;
        size_t size = at->range.end - at->range.start;
        unsigned char *text = xmalloc(size), *hit = text + sizeof *starts;
        remote_read(&host->remote, at->range.start, text, size);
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
static intptr_t find_errno(const struct host *host, const struct module_files *libc)
{
    uint64_t start = lookup_export(libc->binary, "__errno_location");
    struct instruction instruction;
    for (uint64_t at = start;
         start && at < start + ERRNO_CODE_BYTES && code_decode(libc, at, &instruction);
         at += instruction.size)
        if (instruction.operand)
            return (intptr_t)remote_word(&host->remote, host->libc_bias + instruction.operand);
    return 0;
}

/* A thread-local symbol's value is its offset in the module's block. */
static intptr_t find_dlerror_state(const struct host *host)
{
    uint64_t state = lookup_export(host->libc_files.binary, "__libc_dlerror_result"),
             error_number = lookup_export(host->libc_files.binary, "errno");
    return state ? host->errno_offset + (intptr_t)(state - error_number) : 0;
}

static struct elf_file *open_binary(const struct host *host, const struct loaded_file *file)
{
    char *path = loaded_file_path(&host->remote, file);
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

static bool open_libc(struct host *host, struct error *error)
{
    static const char *const names[LIBC_FUNCTIONS] = {"memfd_create", "dlopen", "dlclose",
                                                      "dlerror", "syscall"};
    const struct loaded_file *libc = file_named(host, "libc.so.6");
    host->libc = libc->range;
    host->libc_bias = libc->bias;
    host->loader = file_named(host, "ld-linux-x86-64")->range;
    host->libc_files = read_exports(open_binary(host, libc));
    if (!host->libc_files.binary)
        return refuse(error, host, "its libc has been replaced or cannot be read",
                      "run massline as root");
    if (!code_prepare(error))
        return false;
    bool is_whole = (host->signal_return = find_signal_return(host)) &&
                    (host->errno_offset = find_errno(host, &host->libc_files)) &&
                    (host->dlerror_offset = find_dlerror_state(host));
    for (int i = 0; i < LIBC_FUNCTIONS; i++) {
        uint64_t address = lookup_export(host->libc_files.binary, names[i]);
        host->functions[i] = libc->bias + address;
        is_whole &= address != 0;
    }
    return is_whole || refuse(error, host, "its libc is not one that massline knows",
                              "start it with 'massline run'");
}

/* The loader's list, whose order decides whose malloc is used. The program is its first. */
static uintptr_t first_link_map(const struct host *host)
{
    for (size_t i = 0; i < host->mappings.files.count; i++) {
        Elf64_Dyn tag = {.d_tag = DT_NEEDED};
        for (uintptr_t at = host->mappings.files.items[i].dynamic,
                       end = at + MOST_TAGS * sizeof tag;
             at && at < end && tag.d_tag != DT_NULL; at += sizeof tag)
            if (remote_read(&host->remote, at, &tag, sizeof tag) && tag.d_tag == DT_DEBUG &&
                tag.d_un.d_ptr)
                return remote_word(&host->remote, tag.d_un.d_ptr + offsetof(struct r_debug, r_map));
    }
    return 0;
}

static const struct loaded_file *file_of_link_map(const struct host *host, uintptr_t map)
{
    return loaded_file_at(&host->mappings,
                          remote_word(&host->remote, map + offsetof(struct link_map, l_ld)));
}

uintptr_t host_attached_handle(const struct host *host)
{
    const struct loaded_file *library = host_attached_library(host);
    uintptr_t map = library ? first_link_map(host) : 0;
    for (int count = 0; map && count < MOST_MODULES; count++) {
        if (file_of_link_map(host, map) == library)
            return map;
        map = remote_word(&host->remote, map + offsetof(struct link_map, l_next));
    }
    return 0;
}

static void plan_library(struct host *host, uintptr_t map)
{
    for (int count = 0; count < MOST_MODULES &&
                        (map = remote_word(&host->remote, map + offsetof(struct link_map, l_next)));
         count++) {
        const struct loaded_file *file = file_of_link_map(host, map);
        struct elf_file *binary = file ? open_binary(host, file) : NULL;
        if (!binary || !lookup_export(binary, "malloc")) {
            elf_file_close(binary);
            continue;
        }
        struct module_files files = read_exports(binary);
        plan_patches(&host->planning, &files, file->bias, ROLE_ALLOCATOR);
        if (file->range.start != host->libc.start)
            host->allocator = file->range;
        module_files_close(&files);
        return;
    }
}

static bool program_may_hold_allocator(const struct host *host, const struct elf_file *binary)
{
    if (may_hold_allocator(binary))
        return true;
    if (elf_file_section(binary, ".symtab"))
        return false;
    struct elf_file *debug = symbolizer_find_debug_file(host->symbolizer, binary);
    bool may_hold = may_hold_allocator(debug) || elf_file_section(binary, ".gnu_debugdata");
    elf_file_close(debug);
    return may_hold;
}

/* The library must hear of a seccomp filter before it comes into force, and keep to it. */
static bool plan_sandbox_calls(struct host *host, struct error *error)
{
    static const char *const names[] = {"prctl", "syscall"};
    struct patch_plan *plan = host->planning.plan;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct patch patch = {.address = lookup_export(host->libc_files.binary, names[i]),
                              .is_main = true};
        snprintf(patch.name, sizeof patch.name, "%s", names[i]);
        const struct numbered_range *function =
            address_ranges_find(&host->libc_files.symbols.functions, patch.address);
        if (!function || plan->count == MAX_PATCHES ||
            trampoline_build(&host->libc_files, &patch, function->end))
            return refuse(error, host, "its libc's prctl or syscall cannot be patched",
                          "start it with 'massline run'");
        patch.address += host->libc_bias;
        plan->patches[plan->count++] = patch;
    }
    return true;
}

/* The main allocator's patches come first in the plan. */
static bool plan(struct host *host, struct error *error)
{
    struct patch_plan *patches = host->planning.plan = xcalloc(1, sizeof *patches);
    uintptr_t map = first_link_map(host);
    const struct loaded_file *program = map ? file_of_link_map(host, map) : NULL;
    struct elf_file *binary = program ? open_binary(host, program) : NULL;
    if (!binary)
        return refuse(error, host, "its program cannot be read, or is still being loaded",
                      "try again, or run massline as root");
    bool has_own_malloc = lookup_export(binary, "malloc") != 0;
    struct module_files *files = program_may_hold_allocator(host, binary)
                                     ? symbolizer_open_file(host->symbolizer, binary->path)
                                     : NULL;
    elf_file_close(binary);
    if (!has_own_malloc)
        plan_library(host, map);
    if (files && (has_own_malloc || patches->count > 0))
        plan_patches(&host->planning, files, program->bias, ROLE_PROGRAM);
    host->program = has_own_malloc ? files : NULL;
    host->program_bias = program->bias;
    address_ranges_sort(&host->planning.entered);
    if (patches->count > 0)
        return plan_sandbox_calls(host, error);
    error_set(error, "cannot attach to process %d: its allocator cannot be patched: %s",
              (int)host->remote.pid, patches->problem[0] ? patches->problem : "it has no symbols");
    error->hint = "start it with 'massline run'";
    return false;
}

bool host_open(struct host *host, pid_t pid, struct symbolizer *symbolizer, struct error *error)
{
    *host = (struct host){.remote = {pid, pid, -1}, .symbolizer = symbolizer};
#ifndef __x86_64__
    return refuse(error, host, "attach is not supported on aarch64",
                  "start the program with 'massline run'");
#endif
    long group = proc_status_number(pid, "Tgid");
    if (group > 0 && group != pid)
        return refuse(error, host, "that is a thread's id", "give its process's");
    if (!remote_open(&host->remote, pid, error) || !check_state(host, error))
        return false;
    host_refresh(host);
    return check_libraries(host, error) && check_limits(host, error) && open_libc(host, error) &&
           plan(host, error);
}

void host_close(struct host *host)
{
    remote_close(&host->remote);
    mappings_free(&host->mappings);
    module_files_close(&host->libc_files);
    address_ranges_free(&host->planning.entered);
    free(host->planning.plan);
    symbolizer_free(host->symbolizer);
}
