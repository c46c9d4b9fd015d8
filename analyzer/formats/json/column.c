#include "analyzer/formats/json/column.h"

#include <pthread.h>
#include <string.h>

enum { GROUP = 10000, LONGEST_NUMBER = 32, BATCH = 256, ROWS_AHEAD = 32 };

/* Nearly all numbers are below GROUP, and are copied from here with their comma. */
static struct spelling {
    char text[7];
    uint8_t length;
} spellings[GROUP];

static void fill_spellings(void)
{
    for (int number = 0; number < GROUP; number++) {
        struct spelling spelling = number < 10 ? (struct spelling){"", 1} : spellings[number / 10];
        spelling.text[spelling.length - 1] = (char)('0' + number % 10);
        spelling.text[spelling.length++] = ',';
        spellings[number] = spelling;
    }
}

/* May scribble on the bytes after the comma. */
static inline char *put_small(char *out, uint64_t number)
{
    size_t length = spellings[number].length;
    memcpy(out, &spellings[number], sizeof *spellings);
    return out + length;
}

static char *put_large(char *out, uint64_t number)
{
    uint64_t leading = number / GROUP;
    unsigned group = number % GROUP;
    out = (leading < GROUP ? put_small(out, leading) : put_large(out, leading)) - 1;
    memset(out, '0', 4);
    return put_small(out + 5 - spellings[group].length, group);
}

static inline char *put_integer(char *out, int64_t value)
{
    if (__builtin_expect((uint64_t)value < GROUP, true))
        return put_small(out, (uint64_t)value);
    *out = '-';
    out += value < 0;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    return magnitude < GROUP ? put_small(out, magnitude) : put_large(out, magnitude);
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

/* Inlined, so that each coding gets a loop with no test of it. */
__attribute__((always_inline)) static inline char *put_rows(char *out, struct json_rows fields,
                                                            size_t row, size_t end, size_t width,
                                                            enum json_column_coding coding)
{
    const char *field = (char *)fields.items + row * fields.size;
    size_t ahead = end + ROWS_AHEAD <= fields.count ? ROWS_AHEAD * fields.size : 0;
    int64_t previous = coding == CODING_STEP && row > 0 ? load(field - fields.size, width) : 0;
    for (; row < end; row++, field += fields.size) {
        __builtin_prefetch(field + ahead);
        int64_t value = load(field, width);
        out = put_integer(out, coding == CODING_BACK ? (int64_t)row - value : value - previous);
        if (coding == CODING_STEP)
            previous = value;
    }
    return out;
}

static char *put_batch(char *out, const struct json_column *column, struct json_rows rows,
                       size_t first)
{
    size_t end = first + BATCH < rows.count ? first + BATCH : rows.count;
    rows.items = (char *)rows.items + column->offset;
    if (column->coding == CODING_BACK)
        return put_rows(out, rows, first, end, column->width, CODING_BACK);
    if (column->coding == CODING_STEP)
        return put_rows(out, rows, first, end, column->width, CODING_STEP);
    if (column->width == sizeof(int32_t))
        return put_rows(out, rows, first, end, sizeof(int32_t), CODING_PLAIN);
    return put_rows(out, rows, first, end, sizeof(int64_t), CODING_PLAIN);
}

void json_column_write(const struct json_column *column, struct json_rows rows, FILE *stream)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_spellings);
    char buffer[64 * 1024];
    char *out = buffer;
    fputc('"', stream);
    for (size_t first = 0; first < rows.count; first += BATCH) {
        if (out > buffer + sizeof buffer - (size_t)BATCH * LONGEST_NUMBER) {
            fwrite(buffer, 1, (size_t)(out - buffer), stream);
            out = buffer;
        }
        out = put_batch(out, column, rows, first);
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
