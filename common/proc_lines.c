#include "common/proc_lines.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "common/system_call.h"

void proc_read_lines(const char *path, bool (*take)(const char *line, void *context), void *context)
{
    long file = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    char text[256] = "", line[96];
    size_t length = 0;
    bool goes_on = true;
    for (long count; goes_on && (count = system_call(SYS_read, file, text, sizeof text)) > 0;) {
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
}
