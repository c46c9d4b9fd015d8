/* Functions that no preload can displace get a jump over their first instructions, which move to a
 * trampoline. The command decodes them; the library only copies bytes. As a program or library is
 * loaded, it asks:
 *
 *     massline plan-patches program|library PATH      (with the run's plan in the environment)
 *
 * The answer, on standard output, is a struct patch_plan. */
#pragma once

#include <stdint.h>

#include "address_range.h"

#define PLAN_PATCHES_COMMAND "plan-patches"

enum { JUMP_BYTES = 5, MAX_PATCHES = 320, MAX_FIXUPS = 6, TRAMPOLINE_BYTES = 64, MAX_MAPPERS = 32 };

/* The calls that free many blocks at once (preload/calls/heaps.h). */
enum heap_call_kind { NO_HEAP_CALL, DESTROY_HEAP, CONTROL_BY_NAME, CONTROL_BY_MIB };

struct patch {
    uint64_t address;        /* In the file, until a module's bias has been added. */
    char name[64], shape[8]; /* As in native_calls.h, or an operator's symbol. */
    uint8_t is_main;         /* Of a well-known allocator that is the program's malloc. */
    /* It may call code that no compiler can see, so callers keep nothing in vector registers. */
    uint8_t follows_abi;
    uint8_t heap_call_kind;
    int32_t to_helper, to_control; /* For such a call, distances from `address`. */
    uint8_t original[JUMP_BYTES], moved_bytes;
    /* At each fixup there is a 32-bit distance, right for a trampoline that lies at `address`. */
    uint8_t trampoline[TRAMPOLINE_BYTES], fixup_count, fixups[MAX_FIXUPS];
};

/* Aliases share an address, and the first of them counts. */
struct patch_plan {
    char problem[200];  /* Why an allocator must go unseen; it then has no patches. */
    char allocator[32]; /* The name of the main one. */
    uint32_t count, mapper_count;
    struct address_range mappers[MAX_MAPPERS]; /* Its functions that call mmap. */
    struct patch patches[MAX_PATCHES];
};
