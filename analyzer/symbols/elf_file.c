#include "analyzer/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <libdeflate.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

static char *build_id_text(const unsigned char *bytes, size_t length)
{
    char *text = xcalloc(2 * length + 1, 1);
    for (size_t i = 0; i < length; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
    return text;
}

/* dwz's own link is a path and a build ID. DWARF 5's has a version and a flag before the path, and
 * a length before the ID; the shared file has one too, with that flag set, in place of a build ID.
 */
static void read_shared_link(struct elf_file *file)
{
    Elf_Scn *standard = elf_file_section(file, ".debug_sup");
    if (standard)
        elf_compress(standard, 0, 0);
    Elf_Data *link =
        elf_getdata(standard ? standard : elf_file_section(file, ".gnu_debugaltlink"), NULL);
    size_t path_start = standard ? 3 : 0;
    if (!link || !link->d_buf || link->d_size <= path_start)
        return;
    const char *path = (const char *)link->d_buf + path_start;
    size_t id_start = path_start + strnlen(path, link->d_size - path_start) + (standard ? 2 : 1);
    if (id_start >= link->d_size)
        return;
    char *id = build_id_text((unsigned char *)link->d_buf + id_start, link->d_size - id_start);
    if (standard && path[-1]) {
        free(file->build_id);
        file->build_id = id;
    } else {
        file->shared_path = xstrdup(path);
        file->shared_id = id;
    }
}

struct elf_file *elf_file_open(const char *path)
{
    /* The path comes from a profile, so it may name a pipe by now. One from another user's
     * process may name a device, which merely opening can set going. */
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return NULL;
    struct elf_file *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(path);
    file->descriptor = descriptor;
    elf_version(EV_CURRENT);
    if (fstat(descriptor, &file->status) == 0 && S_ISREG(file->status.st_mode))
        file->elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (elf_kind(file->elf) != ELF_K_ELF) {
        elf_file_close(file);
        return NULL;
    }
    const void *id;
    ssize_t id_length = dwelf_elf_gnu_build_id(file->elf, &id);
    if (id_length > 0)
        file->build_id = build_id_text(id, (size_t)id_length);
    read_shared_link(file);
    return file;
}

void elf_file_detach(struct elf_file *file)
{
    if (!file || file->descriptor < 0)
        return;
    elf_cntl(file->elf, ELF_C_FDREAD); /* Reads nothing unless the mapping failed. */
    close(file->descriptor);
    file->descriptor = -1;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    if (file->descriptor >= 0)
        close(file->descriptor);
    for (size_t i = 0; i < file->inflated_sections.count; i++)
        free(file->inflated_sections.items[i]);
    array_free(&file->inflated_sections);
    free(file->build_id);
    free(file->shared_path);
    free(file->shared_id);
    free(file->path);
    free(file);
}

bool elf_file_overwritten(const struct elf_file *file)
{
    struct stat now;
    if (!file || stat(file->path, &now) != 0)
        return false;
    const struct stat *then = &file->status;
    return now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
           (now.st_size != then->st_size || now.st_ctim.tv_sec != then->st_ctim.tv_sec ||
            now.st_ctim.tv_nsec != then->st_ctim.tv_nsec);
}

/* Returns "" for a section without contents. */
static const char *section_name(Elf *elf, Elf_Scn *section)
{
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(section, &header) ||
        header.sh_type == SHT_NOBITS)
        return "";
    const char *name = elf_strptr(elf, names, header.sh_name);
    return name ? name : "";
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
    Elf_Scn *section = NULL;
    while ((section = elf_nextscn(file->elf, section)))
        if (strcmp(section_name(file->elf, section), name) == 0)
            break;
    return section;
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
    return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

void elf_file_hide_section(Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return;
    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section, &header);
}

static bool holds_names_or_lines(const char *debug_section)
{
    static const char *const needed[] = {"info",   "abbrev",   "aranges", "line", "line_str",
                                         "ranges", "rnglists", "addr",    "str",  "str_offsets"};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
        if (strcmp(debug_section, needed[i]) == 0)
            return true;
    return false;
}

Dwarf *elf_file_dwarf(struct elf_file *file)
{
    static const char prefix[] = ".debug_";
    if (file->dwarf)
        return file->dwarf;
    ARRAY(Elf_Scn *) needed = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *name = section_name(file->elf, section);
        if (strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        if (holds_names_or_lines(name + strlen(prefix)))
            array_push(&needed, section);
        else
            elf_file_hide_section(section); /* libdw inflates all that it sees, at once. */
    }
    inflate_sections(file, needed.items, needed.count);
    array_free(&needed);
    file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    return file->dwarf;
}

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

enum { HUGE_PAGE_BYTES = 2 << 20, DEFLATE_MAX_RATIO = 1032, ZSTD_MAX_RATIO = 32768 };

/* Faulting megabytes in by small pages costs a third as much as inflating them. */
static void *allocate_section(size_t size)
{
    if (size < HUGE_PAGE_BYTES / 2)
        return malloc(size);
    size = (size + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, size);
    if (memory)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

struct inflation {
    Elf_Scn *section;
    const char *packed;
    char *plain;
    size_t packed_size, plain_size;
    bool is_zstd, succeeded, has_thread;
    pthread_t thread;
};

/* False unless the section is compressed in a way that we know. */
static bool plan_inflation(struct elf_file *file, Elf_Scn *section, struct inflation *job)
{
    GElf_Chdr compression;
    if (!gelf_getchdr(section, &compression))
        return false;
    bool is_zstd = compression.ch_type == ELFCOMPRESS_ZSTD;
    Elf_Data *raw = elf_rawdata(section, NULL);
    if (!raw || (!is_zstd && compression.ch_type != ELFCOMPRESS_ZLIB) ||
        compression.ch_size / (is_zstd ? ZSTD_MAX_RATIO : DEFLATE_MAX_RATIO) > raw->d_size)
        return false;
    size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
    *job = (struct inflation){.section = section,
                              .packed = (const char *)raw->d_buf + skipped,
                              .packed_size = raw->d_size - skipped,
                              .plain = allocate_section(compression.ch_size),
                              .plain_size = compression.ch_size,
                              .is_zstd = is_zstd};
    array_push(&file->inflated_sections, job->plain);
    return job->plain != NULL;
}

static void *run_inflation(void *inflation)
{
    struct inflation *job = inflation;
    if (job->is_zstd) {
        job->succeeded = ZSTD_decompress(job->plain, job->plain_size, job->packed,
                                         job->packed_size) == job->plain_size;
        return NULL;
    }
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    job->succeeded =
        inflater && libdeflate_zlib_decompress(inflater, job->packed, job->packed_size, job->plain,
                                               job->plain_size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return NULL;
}

/* Makes the section look as if it had never been compressed. */
static void install_inflation(const struct inflation *job)
{
    GElf_Shdr header;
    Elf_Data *raw = elf_rawdata(job->section, NULL);
    Elf_Data *data = elf_getdata(job->section, NULL);
    if (!job->succeeded || !data || !gelf_getshdr(job->section, &header))
        return;
    raw->d_buf = data->d_buf = job->plain;
    raw->d_size = data->d_size = header.sh_size = job->plain_size;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    gelf_update_shdr(job->section, &header);
}

/* .debug_info outweighs all the others together, so a large section gets a thread. */
void inflate_sections(struct elf_file *file, Elf_Scn *const *sections, size_t section_count)
{
    struct inflation *jobs = xcalloc(section_count, sizeof *jobs);
    size_t count = 0;
    for (size_t i = 0; i < section_count; i++)
        count += plan_inflation(file, sections[i], &jobs[count]);
    for (size_t i = 0; i < count; i++)
        jobs[i].has_thread = jobs[i].plain_size >= HUGE_PAGE_BYTES &&
                             pthread_create(&jobs[i].thread, NULL, run_inflation, &jobs[i]) == 0;
    for (size_t i = 0; i < count; i++)
        if (!jobs[i].has_thread)
            run_inflation(&jobs[i]);
    for (size_t i = 0; i < count; i++) {
        if (jobs[i].has_thread)
            pthread_join(jobs[i].thread, NULL);
        install_inflation(&jobs[i]);
    }
    free(jobs);
}
