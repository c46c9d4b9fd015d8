#include "analyzer/formats/json_column.h"

#include <string.h>

enum { GROUP = 1000, LONGEST_NUMBER = 24 };

/* Writes one to three digits, and may scribble on the two bytes after them. */
static inline char *put_leading_group(char *out, unsigned group)
{
    uint32_t digits = group / 100 | group / 10 % 10 << 8 | group % 10 << 16;
    unsigned zeros = (group < 100) + (group < 10);
    digits = (digits | 0x303030) >> 8 * zeros;
    out[0] = (char)digits;
    out[1] = (char)(digits >> 8);
    out[2] = (char)(digits >> 16);
    return out + 3 - zeros;
}

/* By groups of three, because a branch for each digit would be mispredicted most of the time. */
static inline char *put_integer(char *out, int64_t value)
{
    if ((uint64_t)value < 10) { /* Most columns hold little else. */
        *out = (char)('0' + value);
        return out + 1;
    }
    *out = '-';
    out += value < 0;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    unsigned groups[6];
    int count = 0;
    for (; rest >= GROUP; rest /= GROUP)
        groups[count++] = rest % GROUP;
    out = put_leading_group(out, (unsigned)rest);
    while (count-- > 0) {
        *out++ = (char)('0' + groups[count] / 100);
        *out++ = (char)('0' + groups[count] / 10 % 10);
        *out++ = (char)('0' + groups[count] % 10);
    }
    return out;
}

/* With memcpy, because a change is packed. */
static inline int64_t load(const char *field, size_t width)
{
    int32_t narrow;
    int64_t wide;
    if (width == sizeof narrow) {
        memcpy(&narrow, field, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, field, sizeof wide);
    return wide;
}

static inline bool store(char *field, size_t width, int64_t value)
{
    int32_t narrow = (int32_t)value;
    if (width == sizeof narrow) {
        memcpy(field, &narrow, sizeof narrow);
        return narrow == value;
    }
    memcpy(field, &value, sizeof value);
    return true;
}

void json_column_write(const struct json_column *column, struct json_rows rows, FILE *stream)
{
    const struct json_column layout = *column; /* A copy, which stores of text cannot alias. */
    char buffer[64 * 1024];
    char *out = buffer;
    int64_t previous = 0;
    fputc('"', stream);
    for (size_t row = 0; row < rows.count; row++) {
        if (out > buffer + sizeof buffer - LONGEST_NUMBER) {
            fwrite(buffer, 1, (size_t)(out - buffer), stream);
            out = buffer;
        }
        int64_t value = load((char *)rows.items + row * rows.size + layout.offset, layout.width);
        out = put_integer(out,
                          layout.coding == CODING_BACK ? (int64_t)row - value : value - previous);
        *out++ = ',';
        if (layout.coding == CODING_STEP)
            previous = value;
    }
    if (rows.count > 0)
        fwrite(buffer, 1, (size_t)(out - buffer) - 1, stream);
    fputc('"', stream);
}

/* Returns where the integer ends, or NULL if there is none that fits 64 bits. */
static inline const char *scan_integer(const char *at, int64_t *value)
{
    bool negative = *at == '-';
    at += negative;
    const char *first = at;
    uint64_t magnitude = 0;
    for (unsigned digit; (digit = (unsigned)(*at - '0')) < 10; at++)
        magnitude = magnitude * 10 + digit;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return at > first && at - first <= 19 && magnitude <= (uint64_t)INT64_MAX + negative ? at
                                                                                         : NULL;
}

bool json_column_read(const struct json_column *column, struct json_rows rows, const char *text)
{
    const struct json_column layout = *column;
    if (*text++ != '"')
        return false;
    int64_t previous = 0;
    for (size_t row = 0; row < rows.count; row++) {
        int64_t value;
        if ((row > 0 && *text++ != ',') || !(text = scan_integer(text, &value)))
            return false;
        bool overflow = layout.coding == CODING_BACK
                            ? __builtin_sub_overflow((int64_t)row, value, &value)
                            : __builtin_add_overflow(previous, value, &value);
        if (overflow ||
            !store((char *)rows.items + row * rows.size + layout.offset, layout.width, value))
            return false;
        if (layout.coding == CODING_STEP)
            previous = value;
    }
    return *text == '"';
}
