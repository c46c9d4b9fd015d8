#include "common/proc_lines.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/system_call.h"

bool proc_read_lines(const char *path, bool (*take)(const char *line, void *context), void *context)
{
    long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    char text[256] = "", line[96];
    size_t length = 0;
    bool goes_on = true;
    long count = 0;
    while (goes_on && (count = system_call(SYS_read, file, text, sizeof text)) > 0) {
        for (long i = 0; goes_on && i < count; i++) {
            if (text[i] == '\n') {
                line[length] = '\0';
                goes_on = take(line, context);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = text[i];
            }
        }
    }
    system_call(SYS_close, file);
    return count >= 0;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE NAME" */
bool proc_parse_mapping(const char *line, struct proc_mapping *mapping)
{
    char *at;
    mapping->range.start = strtoull(line, &at, 16);
    if (*at != '-')
        return false;
    mapping->range.end = strtoull(at + 1, &at, 16);
    if (strnlen(at, sizeof " rwxp") < sizeof " rwxp")
        return false;
    mapping->is_readable = at[1] == 'r';
    mapping->is_writable = at[2] == 'w';
    mapping->is_executable = at[3] == 'x';
    mapping->is_shared = at[4] == 's';
    mapping->offset = strtoull(at + 5, &at, 16);
    unsigned major_number = (unsigned)strtoul(at, &at, 16);
    unsigned minor_number = (unsigned)strtoul(at + (*at == ':'), &at, 16);
    mapping->device = makedev(major_number, minor_number);
    mapping->inode = strtoull(at, &at, 10);
    mapping->name = at + strspn(at, " ");
    return true;
}
