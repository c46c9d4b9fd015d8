/* Reads a file of /proc with small buffers, since this may run on a fiber's stack. */
#pragma once

#include <stdbool.h>

/* Long lines are cut. `take` returns false once it has had enough. */
void proc_read_lines(const char *path, bool (*take)(const char *line, void *context),
                     void *context);
