/* Programs that cause the rarest warnings. */
#include <link.h>
#include <massline.h>
#include <sys/mman.h>

#include "scenario.h"

ALLOCATOR(after_labels)

static void labels(char **arguments)
{
    for (int i = atoi(arguments[0]); i > 0; i--)
        massline_snapshot("again");
    free(after_labels(3 * MIB));
}

#define FOUR_TIMES(code) code code code code

/* From more places than libunwind remembers. */
NOINLINE static void allocate_everywhere(void) /* NOLINT(readability-function-size) */
{
    FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(free(keep(malloc(1)));)))))
}

/* The first module is the program. An unknown version makes its unwind table unreadable. */
static int spoil_table(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        ElfW(Addr) table = module->dlpi_addr + module->dlpi_phdr[i].p_vaddr;
        if (module->dlpi_phdr[i].p_type != PT_GNU_EH_FRAME)
            continue;
        CHECK(!mprotect((void *)(table & -getpagesize()), 1, PROT_READ | PROT_WRITE | PROT_EXEC));
        *(char *)table = 99;
    }
    return 1;
}

/* The fast unwinder keeps the rules that it has read, and libunwind reads them again. */
static void changes_its_unwind_table(char **arguments)
{
    allocate_everywhere();
    if (arguments[0])
        dl_iterate_phdr(spoil_table, NULL);
    allocate_everywhere();
    keep(NULL);
}

SCENARIOS(SCENARIO(labels), SCENARIO(changes_its_unwind_table))
