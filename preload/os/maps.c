#include "preload/os/maps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "preload/os/kernel.h"

enum { FIELDS_BEFORE_INODE = 4 };

static struct listed_mapping parse_line(const char *line)
{
    char *dash;
    struct listed_mapping mapping = {.range.start = strtoull(line, &dash, 16)};
    mapping.range.end = *dash ? strtoull(dash + 1, NULL, 16) : 0;
    for (int i = 0; line && i < FIELDS_BEFORE_INODE; i++)
        line = strchr(line + 1, ' ');
    mapping.inode = line ? strtoull(line, NULL, 10) : 0;
    return mapping;
}

/* Small buffers, since this may run on a fiber's stack. */
bool maps_visit(bool (*visit)(struct listed_mapping mapping, void *context), void *context)
{
    long file = system_call(SYS_openat, AT_FDCWD, OWN_PROC "/maps", O_RDONLY | O_CLOEXEC),
         count = 0;
    if (file < 0)
        return false;
    char text[256] = "", line[96];
    size_t length = 0;
    bool goes_on = true;
    while (goes_on && (count = system_call(SYS_read, file, text, sizeof text)) > 0) {
        for (long i = 0; goes_on && i < count; i++) {
            if (text[i] == '\n') {
                line[length] = '\0';
                goes_on = visit(parse_line(line), context);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = text[i];
            }
        }
    }
    system_call(SYS_close, file);
    return count >= 0;
}

static bool find_mapping(struct listed_mapping mapping, void *context)
{
    struct listed_mapping *wanted = context;
    if (mapping.range.start == wanted->range.start)
        *wanted = mapping;
    return mapping.range.start < wanted->range.start;
}

uint64_t maps_inode(uintptr_t start)
{
    struct listed_mapping wanted = {.range.start = start};
    maps_visit(find_mapping, &wanted);
    return wanted.inode;
}

static char *put_hexadecimal(char *out, uintptr_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[number >> shift & 15];
    return out;
}

bool maps_path(uintptr_t start, char path[PATH_MAX])
{
    static const char gone[] = " (deleted)";
    struct listed_mapping wanted = {.range.start = start};
    maps_visit(find_mapping, &wanted);
    char link[64] = "/proc/self/map_files/";
    put_hexadecimal(stpcpy(put_hexadecimal(link + strlen(link), start), "-"), wanted.range.end);
    long length = system_call(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    if (length <= 0)
        return false;
    path[length] = '\0';
    if ((size_t)length >= sizeof gone && strcmp(path + length - strlen(gone), gone) == 0)
        path[(size_t)length - strlen(gone)] = '\0';
    return true;
}
