#include "common/populate.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/system_call.h"

/* These wake nobody that minds: the first only compares the word, and the second adds 0 to it. */
static long touch_by_futex(uintptr_t word, bool writes)
{
    static uint32_t unwatched;
    long result = writes
                      ? system_call(SYS_futex, &unwatched, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0))
                      : system_call(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &unwatched);
    return result >= 0 || result == -EAGAIN ? 0 : result;
}

static long populate(uintptr_t start, size_t size, int advice)
{
    uintptr_t page_size = getauxval(AT_PAGESZ), end = start + size, page = start & -page_size;
    long result = system_call(SYS_madvise, page, end - page, advice);
    /* Only a kernel before 5.14, which lacks the advice, refuses it for no bytes too. */
    if (result != -EINVAL || end < start || system_call(SYS_madvise, page, 0, advice) != -EINVAL)
        return result;
    for (result = 0; result == 0 && page < end; page += page_size)
        result = touch_by_futex(page, advice == MADV_POPULATE_WRITE);
    return result;
}

long populate_for_reading(const void *start, size_t size)
{
    return populate((uintptr_t)start, size, MADV_POPULATE_READ);
}

long populate_for_writing(void *start, size_t size)
{
    return populate((uintptr_t)start, size, MADV_POPULATE_WRITE);
}
