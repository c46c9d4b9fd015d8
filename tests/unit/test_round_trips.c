/* Seeded random profiles lose nothing on their way through the files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/formats/files.h"
#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/formats/massif/massif.h"
#include "tests/unit/random_profile.h"

enum { SEEDS = 100, SITES_OF_A_LARGE_PROFILE = 50000 };

typedef void writer(const struct profile *profile, FILE *stream);

static char *text_of(const struct profile *profile, writer *write_format)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    write_format(profile, stream);
    fclose(stream);
    return text;
}

static struct profile *reloaded(const struct profile *profile, writer *write_format)
{
    FILE *stream = fdopen(memfd_create("profile", 0), "w");
    write_format(profile, stream);
    fflush(stream);
    char *path = xasprintf("/proc/self/fd/%d", fileno(stream));
    struct error error;
    struct profile *loaded = profile_load(path, &error);
    if (!loaded)
        fail_msg("%s", error.message);
    free(path);
    fclose(stream);
    return loaded;
}

static void assert_same_text(const struct profile *left, const struct profile *right,
                             writer *write_format)
{
    char *texts[] = {text_of(left, write_format), text_of(right, write_format)};
    assert_string_equal(texts[0], texts[1]);
    free(texts[0]);
    free(texts[1]);
}

#define assert_same_rows(left, right)                                                              \
    do {                                                                                           \
        assert_int_equal((left).count, (right).count);                                             \
        assert_memory_equal((left).items, (right).items, (left).count * sizeof *(left).items);     \
    } while (0)

static void json_loses_nothing(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct profile *made = random_profile(seed);
        for (int i = 0; seed % 25 == 0 && i < SITES_OF_A_LARGE_PROFILE; i++)
            array_push(&made->sites, (struct site){.stack = i % made->stacks.count});
        struct profile *loaded = reloaded(made, json_write);
        assert_same_text(made, loaded, json_write);
        assert_same_text(made, loaded, massif_write);
        assert_same_rows(made->frames, loaded->frames);
        assert_same_rows(made->stacks, loaded->stacks);
        assert_same_rows(made->sites, loaded->sites);
        assert_same_rows(made->changes, loaded->changes);
        assert_memory_equal(made->totals, loaded->totals, sizeof made->totals);
        assert_memory_equal(made->sizes, loaded->sizes, sizeof made->sizes);
        assert_string_equal(made->command.items[1], loaded->command.items[1]);
        assert_int_equal(made->modules.items->mtime_ns, loaded->modules.items->mtime_ns);
        assert_int_equal(made->failures->size_bytes, loaded->failures->size_bytes);
        profile_free(made);
        profile_free(loaded);
    }
}

static void massif_loses_nothing(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct profile *made = random_profile(seed);
        struct profile *loaded = reloaded(made, massif_write);
        assert_same_text(made, loaded, massif_write);
        assert_int_equal(loaded->warnings.count, 0);
        assert_int_equal(profile_peak_snapshot(loaded), profile_peak_snapshot(made));
        /* The JSON reader would warn of sites that do not add up to their snapshot. */
        struct profile *converted = reloaded(loaded, json_write);
        assert_int_equal(converted->warnings.count, 0);
        assert_same_text(loaded, converted, json_write);
        profile_free(made);
        profile_free(loaded);
        profile_free(converted);
    }
}

static void long_columns_agree_with_printf(void **state)
{
    (void)state;
    enum { COUNT = 30000 };
    static int64_t values[COUNT];
    for (int64_t row = 0; row < COUNT; row++)
        values[row] = (row % 7 ? row : -row) * (row % 5 ? 1 : (int64_t)100000001 << row % 16);
    const enum json_column_coding codings[] = {CODING_PLAIN, CODING_STEP, CODING_BACK};
    for (size_t i = 0; i < sizeof codings / sizeof *codings; i++) {
        char *text, *expected;
        size_t size, expected_size;
        FILE *stream = open_memstream(&text, &size);
        json_column_write(&(struct json_column){"values", 0, sizeof *values, codings[i]},
                          (struct json_rows){values, COUNT, sizeof *values}, stream);
        fclose(stream);
        stream = open_memstream(&expected, &expected_size);
        for (int64_t row = 0; row < COUNT; row++) {
            int64_t before = codings[i] == CODING_STEP && row ? values[row - 1] : 0;
            long long stored = codings[i] == CODING_BACK ? row - values[row] : values[row] - before;
            fprintf(stream, "%c%lld", row ? ',' : '"', stored);
        }
        fputc('"', stream);
        fclose(stream);
        assert_string_equal(text, expected);
        free(text);
        free(expected);
    }
}

static void columns_spell_every_size_of_integer(void **state)
{
    (void)state;
    int64_t values[] = {0, 9, 10, 99, 100, 999, 1000, 1001, -1, -1000000, INT64_MAX, INT64_MIN};
    enum { COUNT = sizeof values / sizeof *values };
    const struct json_column column = {"values", 0, sizeof *values, CODING_PLAIN};
    char text[200];
    FILE *stream = fmemopen(text, sizeof text, "w");
    json_column_write(&column, (struct json_rows){values, COUNT, sizeof *values}, stream);
    fclose(stream);
    assert_string_equal(text, "\"0,9,10,99,100,999,1000,1001,-1,-1000000,"
                              "9223372036854775807,-9223372036854775808\"");
    int64_t read[COUNT];
    assert_true(json_column_read(&column, (struct json_rows){read, COUNT, sizeof *read}, text));
    assert_memory_equal(read, values, sizeof values);

    static const char *const bad[] = {"\"1\"",
                                      "\"1,2,3\"",
                                      "\"1,\"",
                                      "\"1, 2\"",
                                      "\"1,2.5\"",
                                      "[1,2]",
                                      "\"1,9223372036854775808\""};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_false(json_column_read(&column, (struct json_rows){read, 2, sizeof *read}, bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_loses_nothing),
        cmocka_unit_test(massif_loses_nothing),
        cmocka_unit_test(long_columns_agree_with_printf),
        cmocka_unit_test(columns_spell_every_size_of_integer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
