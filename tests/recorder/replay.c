/* Makes the calls that stdin lists, and none of its own. Each is four 64-bit words: the kind, the
 * site that calls, the slot that holds the block, and a size. */
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum kind { MALLOC, CALLOC, ALIGNED, REALLOC, FREE };

struct call {
    uint64_t kind, site, slot, size;
};

static void *slots[4096];

__attribute__((always_inline)) static inline void perform(const struct call *call)
{
    void **slot = &slots[call->slot], *moved;
    switch (call->kind) {
    case MALLOC:
        *slot = malloc(call->size);
        break;
    case CALLOC:
        *slot = calloc(1, call->size);
        break;
    case ALIGNED:
        *slot = memalign(64, call->size);
        break;
    case REALLOC:
        moved = realloc(*slot, call->size);
        if (moved || call->size == 0)
            *slot = moved;
        break;
    default:
        free(*slot);
        *slot = NULL;
    }
}

/* Site N is N calls deeper, so that consecutive stacks share some frames and not others. */
#define SITE(name, deeper)                                                                         \
    __attribute__((noinline)) static void name(const struct call *call, uint64_t depth)            \
    {                                                                                              \
        if (depth == 0)                                                                            \
            perform(call);                                                                         \
        else                                                                                       \
            deeper(call, depth - 1);                                                               \
    }

static void site_0(const struct call *call, uint64_t depth);
SITE(site_4, site_0)
SITE(site_3, site_4)
SITE(site_2, site_3)
SITE(site_1, site_2)
SITE(site_0, site_1)

int main(void)
{
    struct call call;
    while (read(0, &call, sizeof call) == sizeof call)
        site_0(&call, call.site);
    return 0;
}
