#include "preload/patch/saved_globals.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "common/system_call.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"

/* They are part of what is copied. */
static struct address_range variables;
static uintptr_t zeroed_start; /* From here on, no file lies behind them. */
static char *copy;
static bool *is_copied; /* By page; the others were zeros. */
static bool is_saved;   /* Set last, since a fork may copy memory at any instant. */

static void find_variables(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)own_code.start;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(own_code.start + header->e_phoff);
    uintptr_t sealed_end = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        uintptr_t start = own_code.start + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO)
            sealed_end = (start + segment->p_memsz) & -page_size;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        variables = (struct address_range){variables.start ? variables.start : start & -page_size,
                                           round_up(start + segment->p_memsz, page_size)};
        zeroed_start = start + segment->p_filesz;
    }
    variables.start = sealed_end > variables.start ? sealed_end : variables.start;
}

bool globals_are_saved(void)
{
    return is_saved;
}

bool globals_save(void)
{
    find_variables();
    size_t size = variables.end - variables.start;
    long start = system_call(SYS_mmap, 0, size + size / page_size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (start < 0)
        return false;
    copy = (char *)start;
    is_copied = (bool *)(copy + size);
    for (size_t at = 0; at < size; at += page_size) {
        const char *page = (const char *)variables.start + at;
        if ((is_copied[at / page_size] = (uintptr_t)page < zeroed_start || page[0] ||
                                         memcmp(page, page + 1, page_size - 1) != 0))
            memcpy(copy + at, page, page_size);
    }
    keep_order();
    is_saved = true;
    return true;
}

/* The calls go straight to the kernel, since the usual way keeps a count among the variables. */
void globals_restore(void)
{
    for (size_t at = 0, end, size = variables.end - variables.start; at < size; at = end) {
        char *page = (char *)variables.start + at;
        for (end = at + page_size;
             end < size && !is_copied[at / page_size] && !is_copied[end / page_size];)
            end += page_size;
        if (is_copied[at / page_size])
            memcpy(page, copy + at, page_size);
        else if (system_call_unchecked(SYS_madvise, (long)page, (long)(end - at), MADV_DONTNEED, 0,
                                       0, 0) != 0)
            memset(page, 0, end - at);
    }
    is_saved = true;
}

void globals_discard(void)
{
    size_t size = variables.end - variables.start;
    if (is_saved)
        system_call(SYS_munmap, copy, size + size / page_size);
    is_saved = false;
}
