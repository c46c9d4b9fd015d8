#include "preload/patch/linked.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/bounded_text.h"
#include "common/system_call.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/patch/patches.h"
#include "preload/process/feature.h"
#include "preload/process/helper_process.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"

static struct patch_plan answer;
static struct laid_patches laid;
static bool is_answered;

static bool program_defines(const char *name)
{
    const Elf64_Sym *symbol = symbols_find(_r_debug.r_map, name);
    return symbol && symbol->st_shndx != SHN_UNDEF;
}

bool linked_allocator_is_exported(void)
{
    return program_defines("malloc") || program_defines("_Znwm") || program_defines("_Znam");
}

/* The ends of names, as in je_malloc, _rjem_mallocx, and Rust's mangled ones. */
static bool names_an_allocator(const char *names, size_t size)
{
    static const char *const ends[] = {
        "je_malloc", "jem_malloc",   "mi_malloc", "mi_malloc_aligned",
        "tc_malloc", "__rust_alloc", "_Znwm",     "__rust_alloc_error_handler"};
    for (const char *name = names; name < names + size;) {
        size_t length = strnlen(name, (size_t)(names + size - name));
        name += length + 1;
        for (size_t i = 0; i < sizeof ends / sizeof *ends; i++)
            if (length >= strlen(ends[i]) && name[-2] == ends[i][strlen(ends[i]) - 1] &&
                memcmp(name - 1 - strlen(ends[i]), ends[i], strlen(ends[i])) == 0)
                return true;
    }
    return false;
}

/* The system's own debug files are left out: every program would have to ask. */
static bool has_debug_file(const char *link, size_t size)
{
    static char path[2 * PATH_MAX];
    static const char *const folders[] = {"/", "/.debug/"};
    const char *program = module_path(_r_debug.r_map), *slash = strrchr(program, '/');
    for (size_t i = 0; slash && i < sizeof folders / sizeof *folders; i++) {
        struct bounded_text text = bounded_start(path, sizeof path);
        bounded_add_part(&text, program, (size_t)(slash - program));
        bounded_add(&text, folders[i]);
        bounded_add_part(&text, link, strnlen(link, size));
        if (system_call(SYS_faccessat, AT_FDCWD, path, F_OK) == 0)
            return true;
    }
    return false;
}

static bool image_may_hold_one(const char *image, uint64_t size)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    if (size < sizeof *header || header->e_shoff > size || header->e_shoff % sizeof size ||
        header->e_shstrndx >= header->e_shnum ||
        header->e_shnum > (size - header->e_shoff) / sizeof(Elf64_Shdr))
        return false;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff), *link = NULL;
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        uint64_t name = sections[header->e_shstrndx].sh_offset + section->sh_name;
        if (name >= size || section->sh_offset > size ||
            section->sh_size > size - section->sh_offset)
            continue;
        if (strncmp(image + name, ".strtab", size - name) == 0)
            return names_an_allocator(image + section->sh_offset, section->sh_size);
        if (strncmp(image + name, ".gnu_debuglink", size - name) == 0)
            link = section;
    }
    return plan->options.debug_dirs.count > 0 ||
           (link && has_debug_file(image + link->sh_offset, link->sh_size));
}

/* Asking the command takes milliseconds, so the program's names are glanced at first. */
static bool may_be_hidden(void)
{
    struct stat status = {0};
    long file = system_call(SYS_openat, AT_FDCWD, program_file(), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    system_call(SYS_fstat, file, &status);
    long image = system_call(SYS_mmap, 0, status.st_size, PROT_READ, MAP_PRIVATE, file);
    system_call(SYS_close, file);
    if (image < 0)
        return false;
    bool may_be = image_may_hold_one((const char *)image, (uint64_t)status.st_size);
    system_call(SYS_munmap, image, status.st_size);
    return may_be;
}

static void read_answer(void)
{
    is_answered = helper_read(&answer, sizeof answer) && answer.count <= MAX_PATCHES;
}

static void give_up(const char *problem)
{
    answer.count = 0;
    answer.allocator[0] = '\0';
    strncpy(answer.problem, problem, sizeof answer.problem - 1);
}

void linked_allocator_prepare(void)
{
    static struct helper helper;
    if (plan->options.pages_as_heap || (!linked_allocator_is_exported() && !may_be_hidden()))
        return;
    helper.words[1] = PLAN_PATCHES_COMMAND;
    helper.words[2] = module_path(_r_debug.r_map);
    helper_ask(&helper, read_answer);
    if (!is_answered)
        give_up("the massline command could not be run to look at it");
    for (uint32_t i = 0; i < answer.count; i++)
        answer.patches[i].address += _r_debug.r_map->l_addr;
    for (uint32_t i = 0; i < answer.count; i++)
        if (memcmp((void *)answer.patches[i].address, answer.patches[i].original, JUMP_BYTES) != 0)
            give_up("its code is not that of its file, as under a debugger");
    /* Writing the original bytes shows in time whether the code can be written at all. */
    if (answer.count && (!patches_lay(&answer, &laid) || !patches_write(false)))
        give_up("the system forbids new or changed code");
    allocator_adopt_patches();
}

void linked_allocator_patch(void)
{
    if (answer.problem[0])
        memcpy(owner_header()->unpatched, answer.problem, sizeof answer.problem);
    if (answer.count)
        patches_write(true);
}

const struct feature patch_feature = {.prepare = linked_allocator_prepare,
                                      .started = linked_allocator_patch};
