#include "analyzer/symbols/inflate.h"

#include <gelf.h>
#include <libdeflate.h>
#include <pthread.h>
#include <sys/mman.h>
#include <zstd.h>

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
