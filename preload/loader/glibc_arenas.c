#include "preload/loader/glibc_arenas.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arena_gauge.h"
#include "common/bounded_text.h"
#include "common/proc_lines.h"
#include "common/run_plan.h"
#include "preload/loader/allocator.h"
#include "preload/loader/modules.h"
#include "preload/os/kernel.h"
#include "preload/os/lock.h"
#include "process_layout.h"

#define TUNABLE "glibc.malloc.hugetlb="
#define DEFAULT_SIZE_LINE "Hugepagesize:"

enum { USUAL_SIZE = 64 << 20, HUGE_PAGES_PER_HEAP = 4, DEFAULT_HUGE_PAGES = 2 };

static bool find_default_size(const char *line, void *bytes)
{
    if (strncmp(line, DEFAULT_SIZE_LINE, strlen(DEFAULT_SIZE_LINE)) != 0)
        return true;
    *(uint64_t *)bytes = strtoull(line + strlen(DEFAULT_SIZE_LINE), NULL, 10) << 10;
    return false;
}

static uint64_t default_huge_page_size(void)
{
    uint64_t bytes = 0;
    proc_read_lines("/proc/meminfo", find_default_size, &bytes);
    return bytes;
}

static bool is_huge_page_size(uint64_t size)
{
    char path[80];
    struct bounded_text text = bounded_start(path, sizeof path);
    bounded_add(&text, "/sys/kernel/mm/hugepages/hugepages-");
    bounded_add_integer(&text, (int64_t)(size >> 10));
    bounded_add(&text, "kB");
    return size % 1024 == 0 && system_call(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

/* 0 unless glibc was told to use such pages. It sizes its heaps by them even if there are none. */
static uint64_t tuned_huge_page_size(void)
{
    uint64_t value = 0;
    const char *at = environment_value(initial_environment(), "GLIBC_TUNABLES");
    while (at && (at = strstr(at, TUNABLE)))
        value = strtoull(at += strlen(TUNABLE), NULL, 0);
    if (value < DEFAULT_HUGE_PAGES || strverscmp(gnu_get_libc_version(), "2.35") < 0)
        return 0;
    return value == DEFAULT_HUGE_PAGES ? default_huge_page_size()
           : is_huge_page_size(value)  ? value
                                       : 0;
}

size_t arena_size(void)
{
    static _Atomic size_t size;
    if (!size) {
        lock_take();
        uint64_t huge_page = tuned_huge_page_size();
        size = huge_page ? HUGE_PAGES_PER_HEAP * huge_page : USUAL_SIZE;
        lock_release();
    }
    return size;
}

int64_t arenas_count_mapped(int64_t change)
{
    static _Atomic int64_t bytes;
    return atomic_fetch_add(&bytes, change) + change;
}

static _Atomic uint64_t heaps[REC_HEAP_WORDS]; /* A forked child inherits these. */

void arenas_note_block(struct rec_header *header, const void *block, uint64_t size)
{
    if (!header->arena_size || !allocator_is_glibc() ||
        (size >= LARGE_BLOCK_BYTES && glibc_block_is_mapped(block)))
        return;
    struct heap_bit bit = arena_heap_bit((uintptr_t)block, header->arena_size);
    if (header->heaps[bit.word] & bit.mask)
        return;
    atomic_fetch_or(&heaps[bit.word], bit.mask);
    atomic_fetch_or(&header->heaps[bit.word], bit.mask);
}

void arenas_describe(struct rec_header *header)
{
    header->arena_size = allocator_is_glibc() ? arena_size() : 0;
    header->mapped_block_bytes = arenas_count_mapped(0);
    for (size_t word = 0; word < REC_HEAP_WORDS; word++)
        atomic_fetch_or(&header->heaps[word], heaps[word]);
}
