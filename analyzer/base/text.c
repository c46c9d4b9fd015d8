#include "analyzer/base/text.h"

#include <inttypes.h>
#include <libiberty/libiberty.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/system_call.h"

struct short_text text_bytes(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct short_text result;
    if (bytes > -1024 && bytes < 1024) {
        snprintf(result.text, sizeof result.text, "%" PRId64 " B", bytes);
        return result;
    }
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; fabs(value) >= 1023.95; unit++)
        value /= 1024;
    snprintf(result.text, sizeof result.text, "%.1f %s", value, units[unit]);
    return result;
}

struct short_text text_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    struct short_text result = {{0}};
    char *out = result.text;
    for (int i = 0; i < length; i++) {
        *out++ = digits[i];
        if (digits[i] != '-' && i < length - 1 && (length - 1 - i) % 3 == 0)
            *out++ = ',';
    }
    return result;
}

struct short_text text_duration(int64_t ns)
{
    struct short_text result;
    int64_t seconds = ns / 1000000000;
    if (ns < 1000000)
        snprintf(result.text, sizeof result.text, "%" PRId64 " us", ns / 1000);
    else if (seconds < 1)
        snprintf(result.text, sizeof result.text, "%.1f ms", (double)ns / 1e6);
    else if (seconds < 120)
        snprintf(result.text, sizeof result.text, "%.2f s", (double)ns / 1e9);
    else if (seconds < 7200)
        snprintf(result.text, sizeof result.text, "%d min %02d s", (int)(seconds / 60),
                 (int)(seconds % 60));
    else
        snprintf(result.text, sizeof result.text, "%d h %02d min", (int)(seconds / 3600),
                 (int)(seconds / 60 % 60));
    return result;
}

void text_make_printable(char *text)
{
    int continuations = 0; /* Bytes from 0x80 to 0x9F are controls unless a sequence owns them. */
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (continuations > 0 && (*at & 0xC0) == 0x80) {
            continuations--;
            continue;
        }
        if (at[0] == 0xC2 && at[1] >= 0x80 && at[1] < 0xA0)
            at[0] = at[1] = '?';
        else if (*at < 0x20 || (*at >= 0x7F && *at < 0xA0))
            *at = '?';
        continuations = (*at >= 0xC2) + (*at >= 0xE0) + (*at >= 0xF0);
    }
}

void text_put_printable(const char *text, FILE *stream)
{
    const char *at = text;
    while (*at >= ' ' && *at <= '~')
        at++;
    char *copy = *at ? xstrdup(text) : NULL;
    if (copy)
        text_make_printable(copy);
    fputs(copy ? copy : text, stream);
    free(copy);
}

char *text_shell_word(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=%@:,./";
    if (*word && !word[strspn(word, plain)])
        return xstrdup(word);
    char *quoted = xmalloc(4 * strlen(word) + 3);
    char *out = quoted;
    *out++ = '\'';
    for (; *word; word++) {
        if (*word == '\'')
            out = stpcpy(out, "'\\''");
        else
            *out++ = *word;
    }
    memcpy(out, "'", 2);
    return quoted;
}

enum { SILENCE_NS = 1000000000, GAP_NS = 100000000 };

static uint64_t due_ns = UINT64_MAX;
static bool is_shown;

/* A write from the background may stop this process, and so keep the target stopped. */
void progress_begin(void)
{
    due_ns = tcgetpgrp(STDERR_FILENO) == getpgrp() ? monotonic_ns() + SILENCE_NS : UINT64_MAX;
}

void progress_show(const char *doing, uint64_t done, uint64_t whole)
{
    if (due_ns == UINT64_MAX || monotonic_ns() < due_ns)
        return;
    due_ns = monotonic_ns() + GAP_NS;
    is_shown = true;
    fprintf(stderr, "\rmassline: %s: %d%%\033[K", doing,
            whole > done ? (int)(100 * done / whole) : 100);
}

void progress_end(void)
{
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_shown = false;
    due_ns = UINT64_MAX;
}
