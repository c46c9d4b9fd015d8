#include "preload/patch/linked.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/bounded_text.h"
#include "common/elf_inspect.h"
#include "common/system_call.h"
#include "preload/count/thread_state.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/loader/symbols.h"
#include "preload/os/memory.h"
#include "preload/patch/cpython.h"
#include "preload/patch/patches.h"
#include "preload/process/feature.h"
#include "preload/process/helper_process.h"
#include "preload/store/owner.h"
#include "preload/store/plan.h"

#define CODE_IS_FORBIDDEN "the system forbids new or changed code"

/* What was planned for a library's file. It serves again whenever that file is loaded anew. */
struct planned_library {
    struct planned_library *older;
    struct stat file;
    uintptr_t bias; /* Which has been added to the plan. */
    struct patch_plan plan;
    struct laid_patches laid;
    struct patch_set set;
    struct known_mappers mappers;
};

static struct patch_plan program_plan;
static struct planned_library *newest_library;

/* Set while the command is asked, which the loader's lock allows to one thread at a time. */
static struct patch_plan *answer;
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

/* The ends of names, as in je_malloc, _rjem_mallocx, and Rust's mangled ones. The last few count
 * only in a program. */
static bool names_an_allocator(const char *names, size_t size, bool is_program)
{
    enum { ENDS_IN_LIBRARIES = 7 };
    static const char *const ends[] = {
        "je_malloc", "jem_malloc",         "mallocx",      "mallctl", "mi_free",
        "tc_free",   "_PyObject_MiMalloc", "__rust_alloc", "_Znwm",   "__rust_alloc_error_handler"};
    size_t count = is_program ? sizeof ends / sizeof *ends : ENDS_IN_LIBRARIES;
    for (const char *name = names; name < names + size;) {
        size_t length = strnlen(name, (size_t)(names + size - name));
        name += length + 1;
        for (size_t i = 0; i < count; i++)
            if (length >= strlen(ends[i]) && name[-2] == ends[i][strlen(ends[i]) - 1] &&
                memcmp(name - 1 - strlen(ends[i]), ends[i], strlen(ends[i])) == 0)
                return true;
    }
    return false;
}

/* The system's own debug files are left out: every program would have to ask. */
static bool has_debug_file(const struct link_map *module, const char *link, size_t size)
{
    static char path[2 * PATH_MAX];
    static const char *const folders[] = {"/", "/.debug/"};
    const char *program = module_path(module), *slash = strrchr(program, '/');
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

/* Asking the command takes milliseconds, so the file's names are glanced at first. */
static bool may_be_hidden(const struct link_map *module)
{
    struct elf_image image;
    struct stat status;
    if (!elf_image_open(&image, module->l_name[0] ? module->l_name : program_file(), &status))
        return false;
    uint64_t names_size = 0, link_size = 0;
    const char *names = elf_image_section(&image, ".strtab", &names_size);
    const char *link = elf_image_section(&image, ".gnu_debuglink", &link_size);
    bool may_be = names ? names_an_allocator(names, names_size, !module->l_name[0])
                        : (plan && plan->options.debug_dirs.count > 0) ||
                              (link && has_debug_file(module, link, link_size));
    elf_image_close(&image);
    return may_be;
}

/* Each of the three calls madvise, which few other libraries do. */
bool library_may_hold_allocator(const struct link_map *library)
{
    if (!library->l_name[0] || !symbols_is_imported(library, "madvise") ||
        library == symbols_first_definer(_r_debug.r_map->l_next, "malloc") ||
        library == symbols_first_definer(module_of_massline()->l_next, "malloc"))
        return false;
    return may_be_hidden(library) ||
           names_an_allocator(dynamic_table(library->l_ld, DT_STRTAB, library->l_addr),
                              dynamic_value(library->l_ld, DT_STRSZ), false);
}

static void read_answer(void)
{
    is_answered = helper_read(answer, sizeof *answer) && answer->count <= MAX_PATCHES &&
                  answer->mapper_count <= MAX_MAPPERS;
}

static void give_up(struct patch_plan *patches, const char *problem)
{
    patches->count = patches->mapper_count = 0;
    patches->allocator[0] = '\0';
    strncpy(patches->problem, problem, sizeof patches->problem - 1);
}

static void ask_for_plan(const struct link_map *module, struct patch_plan *patches)
{
    static struct helper helper;
    helper.words[1] = PLAN_PATCHES_COMMAND;
    helper.words[2] = module->l_name[0] ? "library" : "program";
    helper.words[3] = module_path(module);
    answer = patches;
    is_answered = false;
    helper_ask(&helper, read_answer);
    if (!is_answered)
        give_up(patches, "the massline command could not be run to look at it");
}

static void move_plan(struct patch_plan *patches, const struct link_map *module, uintptr_t distance)
{
    for (uint32_t i = 0; i < patches->mapper_count; i++) {
        patches->mappers[i].start += distance;
        patches->mappers[i].end += distance;
    }
    for (uint32_t i = 0; i < patches->count; i++) {
        struct patch *patch = &patches->patches[i];
        patch->address += distance;
        if (module_at((void *)patch->address) != module ||
            memcmp((void *)patch->address, patch->original, JUMP_BYTES) != 0)
            give_up(patches, "its code is not that of its file, as under a debugger");
    }
}

static void note_problem(const struct link_map *module, const char *problem)
{
    struct rec_header *header = owner_header();
    if (!problem[0] || header->unpatched[0])
        return;
    const char *slash = strrchr(module->l_name, '/');
    struct bounded_text text = bounded_start(header->unpatched, sizeof header->unpatched);
    if (module->l_name[0]) {
        bounded_add(&text, "in ");
        bounded_add(&text, slash ? slash + 1 : module->l_name);
        bounded_add(&text, ", ");
    }
    bounded_add(&text, problem);
}

static struct planned_library *plan_library(const struct link_map *library)
{
    struct stat file = {0};
    system_call(SYS_newfstatat, AT_FDCWD, library->l_name, &file, 0);
    for (struct planned_library *known = newest_library; known; known = known->older)
        if (known->file.st_dev == file.st_dev && known->file.st_ino == file.st_ino &&
            memcmp(&known->file.st_ctim, &file.st_ctim, sizeof file.st_ctim) == 0)
            return known;
    struct planned_library *fresh = memory_take(sizeof *fresh);
    if (!fresh)
        return NULL;
    fresh->older = newest_library;
    fresh->file = file;
    fresh->set.plan = &fresh->plan;
    fresh->set.laid = &fresh->laid;
    ask_for_plan(library, &fresh->plan);
    fresh->mappers = (struct known_mappers){.plan = &fresh->plan, .module = library};
    allocator_note_mappers(&fresh->mappers);
    return newest_library = fresh;
}

void library_allocator_patch(const struct link_map *library)
{
    struct planned_library *planned = plan->options.pages_as_heap ? NULL : plan_library(library);
    if (!planned)
        return;
    move_plan(&planned->plan, library, library->l_addr - planned->bias);
    planned->bias = library->l_addr;
    planned->mappers.module = library;
    if (planned->plan.count && !patches_apply_to_library(&planned->set))
        give_up(&planned->plan, CODE_IS_FORBIDDEN);
    cpython_redirect_table(library, &planned->plan);
    note_problem(library, planned->plan.problem);
}

/* Before the recording is opened: has the command plan the program's patches, and lays them. */
static void prepare_program(void)
{
    static struct laid_patches laid;
    static struct known_mappers mappers = {.plan = &program_plan};
    const struct link_map *program = _r_debug.r_map;
    if (plan->options.pages_as_heap || (!linked_allocator_is_exported() && !may_be_hidden(program)))
        return;
    ask_for_plan(program, &program_plan);
    move_plan(&program_plan, program, program->l_addr);
    /* Writing the original bytes shows in time whether the code can be written at all. */
    if (program_plan.count && (!patches_lay(&program_plan, &laid) || !patches_write(false)))
        give_up(&program_plan, CODE_IS_FORBIDDEN);
    allocator_adopt_patches();
    mappers.module = program;
    allocator_note_mappers(&mappers);
    /* It would otherwise start in its constructor, where its mappings look like the program's. */
    if (allocator_unpatched("malloc"))
        ((void (*)(void *))allocator_unpatched("free"))(
            ((void *(*)(size_t))allocator_unpatched("malloc"))(1));
}

/* Once the hooks are ready: writes the jumps, or tells the header why not. */
static void patch_program(void)
{
    note_problem(_r_debug.r_map, program_plan.problem);
    if (program_plan.count && patches_write(true))
        cpython_redirect_table(_r_debug.r_map, &program_plan);
}

static int note_if_unannounced(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    const struct link_map *library = module_at(module->dlpi_phdr);
    if (library && library != module_of_massline() &&
        !symbols_is_imported(library, "__gmon_start__") && library_may_hold_allocator(library))
        note_problem(library, "which was linked without the start files that announce its loading");
    return 0;
}

/* In a child, the loader's lock may belong to a thread that the fork left behind. */
static void note_unannounced_libraries(hook_frame frame)
{
    (void)frame;
    if (!plan->options.pages_as_heap && !loader_has_attached_us() &&
        !thread_state_hook_under_way() &&
        (owner_header()->inherited_bytes < 0 || __libc_single_threaded))
        dl_iterate_phdr(note_if_unannounced, NULL);
}

const struct feature patch_feature = {
    .prepare = prepare_program, .started = patch_program, .ending = note_unannounced_libraries};
