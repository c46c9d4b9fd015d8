#include "analyzer/proc/mappings.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/proc/process.h"

enum { MAX_SEGMENTS = 64 };

bool mappings_visit_lines(pid_t pid, enum mapping_detail detail, mapping_line_visitor *visit,
                          void *context)
{
    char *path = proc_path(pid, detail == MAPPINGS_ONLY ? "maps" : "smaps"), *line = NULL;
    FILE *file = fopen(path, "re");
    int cause = errno;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;) {
        struct proc_mapping mapping;
        line[strcspn(line, "\n")] = '\0';
        visit(proc_parse_mapping(line, &mapping) ? &mapping : NULL, line, context);
    }
    bool is_read = file && fclose(file) == 0;
    free(line);
    free(path);
    errno = cause;
    return is_read;
}

static struct mapping copy_mapping(const struct proc_mapping *listed)
{
    const char *name = listed->name;
    return (struct mapping){
        .range = listed->range,
        .offset = listed->offset,
        .device = listed->device,
        .inode = listed->inode,
        .name = xstrdup(name),
        .is_readable = listed->is_readable,
        .is_writable = listed->is_writable,
        .is_executable = listed->is_executable,
        .is_shared = listed->is_shared,
        .is_device = starts_with(name, "/dev/") && !starts_with(name, "/dev/zero") &&
                     !starts_with(name, "/dev/shm/") && !starts_with(name, "/dev/hugepages/")};
}

static void parse_detail(struct mapping *mapping, const char *line)
{
    if (starts_with(line, "VmFlags:")) {
        mapping->is_device |= strstr(line, " io") || strstr(line, " pf");
        return;
    }
    bool is_of_shared = starts_with(line, "Shared_");
    bool counts_pages = is_of_shared || starts_with(line, "Private_") || starts_with(line, "Swap:");
    if (counts_pages && strtoull(strchr(line, ':') + 1, NULL, 10) > 0) {
        mapping->has_pages = true;
        mapping->shares_pages |= is_of_shared;
    }
}

/* A file that is merely mapped for reading has the same header, but no code where that says. */
static void add_if_loaded(struct mappings *mappings, const struct remote *remote,
                          const struct mapping *first)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    uintptr_t start = first->range.start, page_mask = (uintptr_t)getpagesize() - 1;
    if (!remote_read(remote, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > MAX_SEGMENTS ||
        !remote_read(remote, start + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return;
    struct loaded_file file = {.first = first, .range = {start, start}};
    for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
        if (segment->p_type == PT_TLS)
            file.thread_local_bytes = segment->p_memsz + segment->p_align;
        if (segment->p_type == PT_DYNAMIC)
            file.dynamic = segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (file.range.end == start)
            file.bias = start - (segment->p_vaddr & ~page_mask);
        file.range.end = file.bias + segment->p_vaddr + segment->p_memsz;
        const struct mapping *code = mapping_at(mappings, file.bias + segment->p_vaddr);
        if (segment->p_flags & PF_X && !(code && code->is_executable))
            return;
    }
    file.dynamic += file.dynamic ? file.bias : 0;
    if (file.range.end > start)
        array_push(&mappings->files, file);
}

static void add_line(const struct proc_mapping *listed, const char *line, void *context)
{
    struct mappings *mappings = context;
    if (listed)
        array_push(&mappings->list, copy_mapping(listed));
    else if (mappings->list.count > 0)
        parse_detail(&mappings->list.items[mappings->list.count - 1], line);
}

struct mappings mappings_read(const struct remote *remote, enum mapping_detail detail)
{
    struct mappings mappings = {0};
    mappings_visit_lines(remote->pid, detail, add_line, &mappings);
    for (size_t i = 0; i < mappings.list.count; i++) {
        const struct mapping *mapping = &mappings.list.items[i];
        if (mapping->inode && mapping->offset == 0 && mapping->is_readable && !mapping->is_shared &&
            !mapping->is_device && !loaded_file_at(&mappings, mapping->range.start))
            add_if_loaded(&mappings, remote, mapping);
    }
    return mappings;
}

void mappings_free(struct mappings *mappings)
{
    for (size_t i = 0; i < mappings->list.count; i++)
        free(mappings->list.items[i].name);
    array_free(&mappings->list);
    array_free(&mappings->files);
}

static int place_in(uintptr_t address, struct address_range range)
{
    return (address >= range.end) - (address < range.start);
}

static int place_in_mapping(const void *address, const void *mapping)
{
    return place_in(*(const uintptr_t *)address, ((const struct mapping *)mapping)->range);
}

static int place_in_file(const void *address, const void *file)
{
    return place_in(*(const uintptr_t *)address, ((const struct loaded_file *)file)->range);
}

const struct mapping *mapping_at(const struct mappings *mappings, uintptr_t address)
{
    return !mappings->list.count ? NULL
                                 : bsearch(&address, mappings->list.items, mappings->list.count,
                                           sizeof(struct mapping), place_in_mapping);
}

const struct loaded_file *loaded_file_at(const struct mappings *mappings, uintptr_t address)
{
    return !mappings->files.count ? NULL
                                  : bsearch(&address, mappings->files.items, mappings->files.count,
                                            sizeof(struct loaded_file), place_in_file);
}

/* Tries several paths. map_files reaches even a deleted file, but only root may use it. */
char *loaded_file_path(const struct remote *remote, const struct loaded_file *file)
{
    const struct mapping *first = file->first;
    char *found = NULL;
    struct stat status;
    char *paths[] = {xstrdup(first->name),
                     xasprintf("/proc/%d/root%s", (int)remote->thread, first->name),
                     xasprintf("/proc/%d/exe", (int)remote->thread),
                     xasprintf("/proc/%d/map_files/%" PRIxPTR "-%" PRIxPTR, (int)remote->thread,
                               first->range.start, first->range.end)};
    size_t count = sizeof paths / sizeof *paths;
    for (size_t i = 0; i < count; i++) {
        /* Overlays and Btrfs give stat another device than the mapping has. */
        if (!found && stat(paths[i], &status) == 0 &&
            (i + 1 == count ||
             (status.st_ino == first->inode && (i > 0 || status.st_dev == first->device))))
            found = paths[i];
        else
            free(paths[i]);
    }
    return found;
}
