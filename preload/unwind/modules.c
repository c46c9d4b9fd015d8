#include "preload/unwind/modules.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/os/kernel.h"
#include "preload/os/maps.h"
#include "preload/os/memory.h"
#include "preload/os/readable.h"
#include "preload/store/plan.h"
#include "preload/store/store.h"

enum { UNLOADED_CHAINS = 1021 };

static struct loaded_module *loaded;
static struct loaded_module *unloaded[UNLOADED_CHAINS]; /* By where they were. */
static bool (*watch)(uintptr_t link_map);

void modules_start(bool (*watcher)(uintptr_t link_map))
{
    watch = watcher;
}

static void read_build_id(const Elf64_Phdr *segment, struct rec_module *module)
{
    const char *at = (const char *)(module->bias + segment->p_vaddr), *end = at + segment->p_memsz;
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    if (!is_readable((uintptr_t)at) || !is_readable((uintptr_t)end - 1))
        return;
    while (at + sizeof(Elf64_Nhdr) <= end) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
        const char *body = at + round_up(sizeof *note + note->n_namesz, alignment);
        at = body + round_up(note->n_descsz, alignment);
        if (at <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= sizeof module->build_id) {
            module->build_id_size = (uint8_t)note->n_descsz;
            memcpy(module->build_id, body, note->n_descsz);
        }
    }
}

static void find_build_id(const struct dl_find_object *object, struct rec_module *module)
{
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    size_t count = getauxval(AT_PHNUM);
    if (object->dlfo_link_map->l_name[0]) {
        const Elf64_Ehdr *header = object->dlfo_map_start;
        if (!is_readable((uintptr_t)header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
            return;
        segments = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
        count = header->e_phnum;
    }
    for (size_t i = 0; i < count && is_readable((uintptr_t)&segments[i + 1] - 1); i++)
        if (segments[i].p_type == PT_NOTE)
            read_build_id(&segments[i], module);
}

/* The program may have left the folder that a relative name started from, so the kernel is asked.
 * Failing that, it is the present folder if the file is there, and else the first. */
static const char *absolute_path(const char *name, uintptr_t start)
{
    static char path[2 * PATH_MAX];
    if (name[0] != '/' && maps_path(start, path))
        return path;
    if (!strchr(name, '/') || name[0] == '/' || strlen(name) >= PATH_MAX)
        return name;
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    if (system_call(SYS_faccessat, AT_FDCWD, name, F_OK) != 0 ||
        system_call(SYS_getcwd, path, PATH_MAX) < 0)
        strncpy(path, plan->start_dir, PATH_MAX - 1);
    stpcpy(stpcpy(path + strlen(path), "/"), name);
    return path;
}

/* `inode` is that of the mapped file, or 0; another file may have taken its name by now. */
static void identify_by_time(const char *path, uint64_t inode, struct rec_module *module)
{
    struct stat status = {0};
    if (system_call(SYS_newfstatat, AT_FDCWD, path, &status) != 0 ||
        (inode && inode != status.st_ino))
        return;
    module->size_bytes = status.st_size;
    module->mtime_ns = status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
}

/* A fork may copy memory at any instant, and at worst finds a module in neither list. */
static void push(struct loaded_module **list, struct loaded_module *module)
{
    keep_order();
    module->next = *list;
    keep_order();
    *list = module;
}

static struct loaded_module *take_unloaded(uintptr_t start, const struct rec_module *wanted,
                                           const char *path)
{
    for (struct loaded_module **at = &unloaded[start % UNLOADED_CHAINS]; *at; at = &(*at)->next) {
        struct loaded_module *known = *at;
        const struct rec_module *old = store_record(known->id);
        if (memcmp(&old->bias, &wanted->bias, sizeof *old - sizeof old->record) == 0 &&
            strcmp(old->path, path) == 0) {
            *at = known->next;
            return known;
        }
    }
    return NULL;
}

static struct loaded_module *new_module(const struct rec_module *module, const char *path)
{
    struct loaded_module *known = memory_take(sizeof *known);
    return known && (known->id = store_add_record(module, sizeof *module, path)) ? known : NULL;
}

struct loaded_module *modules_find(const struct dl_find_object *object, bool *is_back)
{
    const struct link_map *map = object->dlfo_link_map;
    for (struct loaded_module *known = loaded; known; known = known->next)
        if (known->link_map == (uintptr_t)map)
            return known;

    struct address_range range = {(uintptr_t)object->dlfo_map_start,
                                  (uintptr_t)object->dlfo_map_end};
    struct rec_module module = {.record.kind = REC_MODULE,
                                .bias = map->l_addr,
                                .size_bytes = -1,
                                .mtime_ns = -1,
                                .is_massline = range.start == own_code.start};
    const char *path = absolute_path(module_path(map), range.start);
    find_build_id(object, &module);
    if (!module.build_id_size && !map->l_name[0])
        identify_by_time(program_file(), 0, &module);
    else if (!module.build_id_size)
        identify_by_time(path, maps_inode(range.start), &module);
    struct loaded_module *known = take_unloaded(range.start, &module, path);
    *is_back = known != NULL;
    /* The loader frees the link map as it unloads, whoever asked it to, and before it loads more.
     */
    if ((!known && !(known = new_module(&module, path))) || !watch((uintptr_t)map))
        return NULL;
    known->range = range;
    known->link_map = (uintptr_t)map;
    push(&loaded, known);
    return known;
}

const struct loaded_module *modules_unload(uintptr_t link_map)
{
    for (struct loaded_module **at = &loaded; *at; at = &(*at)->next) {
        struct loaded_module *known = *at;
        if (known->link_map == link_map) {
            *at = known->next;
            push(&unloaded[known->range.start % UNLOADED_CHAINS], known);
            readable_forget(known->range);
            return known;
        }
    }
    return NULL;
}
