#include "preload/os/maps.h"

#include <fcntl.h>
#include <string.h>

#include "common/proc_lines.h"
#include "preload/os/kernel.h"

struct visitor {
    bool (*visit)(struct listed_mapping mapping, void *context);
    void *context;
};

static bool take_line(const char *line, void *context)
{
    const struct visitor *visitor = context;
    struct proc_mapping mapping;
    return !proc_parse_mapping(line, &mapping) ||
           visitor->visit((struct listed_mapping){mapping.range, mapping.inode}, visitor->context);
}

bool maps_visit(bool (*visit)(struct listed_mapping mapping, void *context), void *context)
{
    return proc_read_lines(OWN_PROC "/maps", take_line, &(struct visitor){visit, context});
}

static bool find_mapping(struct listed_mapping mapping, void *context)
{
    struct listed_mapping *wanted = context;
    if (mapping.range.start == wanted->range.start)
        *wanted = mapping;
    return mapping.range.start < wanted->range.start;
}

struct listed_mapping maps_find(uintptr_t start)
{
    struct listed_mapping wanted = {.range.start = start};
    maps_visit(find_mapping, &wanted);
    return wanted;
}

uint64_t maps_inode(uintptr_t start)
{
    return maps_find(start).inode;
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
    struct listed_mapping wanted = maps_find(start);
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
