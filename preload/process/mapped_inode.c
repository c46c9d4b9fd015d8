#include "preload/process/mapped_inode.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/system_call.h"

enum { FIELDS_BEFORE_INODE = 4 };

static uint64_t inode_in_line(const char *line, uintptr_t start)
{
    if (strtoull(line, NULL, 16) != start)
        return 0;
    for (int i = 0; line && i < FIELDS_BEFORE_INODE; i++)
        line = strchr(line + 1, ' ');
    return line ? strtoull(line, NULL, 10) : 0;
}

/* Small buffers, since this may run on a fiber's stack. */
uint64_t mapped_inode(uintptr_t start)
{
    long file = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), count;
    if (file < 0)
        return 0;
    char text[512] = "", line[96];
    size_t length = 0;
    uint64_t inode = 0;
    while (!inode && (count = system_call(SYS_read, file, text, sizeof text)) > 0) {
        for (long i = 0; !inode && i < count; i++) {
            if (text[i] == '\n') {
                line[length] = '\0';
                inode = inode_in_line(line, start);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = text[i];
            }
        }
    }
    system_call(SYS_close, file);
    return inode;
}
