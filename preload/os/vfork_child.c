#include "preload/os/vfork_child.h"

#include <sys/mman.h>

#include "preload/os/kernel.h"

struct scratch {
    struct scratch *outer; /* There are several, since a signal handler may call exec in the middle
                              of an exec. */
    size_t size;
    unsigned depth;
    alignas(16) char bytes[];
};

/* Vfork children can have vfork children. */
static _Thread_local unsigned depth, confined_from;
static _Thread_local struct scratch *newest_scratch;

void vfork_child_arrives(void)
{
    depth++;
}

void vfork_child_has_left(void)
{
    if (confined_from == depth)
        confined_from = 0;
    while (newest_scratch && newest_scratch->depth == depth)
        vfork_child_drop_scratch(newest_scratch->bytes);
    depth--;
}

bool vfork_child_is_running(void)
{
    return depth > 0;
}

void vfork_child_confine(void)
{
    if (!confined_from)
        confined_from = depth;
}

bool vfork_child_is_confined(void)
{
    return confined_from > 0;
}

void *vfork_child_map_scratch(size_t size)
{
    size += sizeof(struct scratch);
    long start =
        system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (start < 0)
        return NULL;
    struct scratch *scratch = (struct scratch *)start;
    *scratch = (struct scratch){newest_scratch, size, depth};
    newest_scratch = scratch;
    return scratch->bytes;
}

void vfork_child_drop_scratch(void *bytes)
{
    struct scratch *scratch = (struct scratch *)((char *)bytes - offsetof(struct scratch, bytes));
    newest_scratch = scratch->outer;
    system_call(SYS_munmap, scratch, scratch->size);
}
