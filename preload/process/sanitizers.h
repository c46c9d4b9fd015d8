/* A sanitizer replaces malloc and much of libc, so its program cannot be profiled. The launcher and
 * the exec hooks keep the preload out of such a program; this is for when it gets in all the same.
 */
#pragma once

#include <stdbool.h>

/* True if the program has a sanitizer, and so must go unrecorded. */
bool sanitizer_stand_aside(void);
