#include <fcntl.h>
#include <gelf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cmocka.h>

#include "analyzer/symbols/address_ranges.h"
#include "analyzer/symbols/elf_file.h"
#include "analyzer/symbols/symbol_table.h"
#include "analyzer/symbols/symbolizer.h"
#include "tests/unit/between.h"

enum { RANGES = 40, ADDRESSES = 200 };

static uint32_t innermost_by_scan(const struct numbered_range *all, uint64_t address)
{
    const struct numbered_range *best = NULL;
    for (const struct numbered_range *range = all; range < all + RANGES; range++) {
        if (range->start == 0 || address < range->start || address >= range->end)
            continue;
        if (!best || range->start > best->start ||
            (range->start == best->start && range->end <= best->end))
            best = range;
    }
    return best ? best->id : NO_ID;
}

static void ranges_agree_with_a_scan(void **state)
{
    (void)state;
    unsigned seed = 7;
    for (int round = 0; round < 500; round++) {
        struct numbered_range all[RANGES];
        struct address_ranges ranges = {0};
        for (uint32_t i = 0; i < RANGES; i++) {
            uint64_t start = (uint64_t)rand_r(&seed) % ADDRESSES;
            uint64_t length = (uint64_t)rand_r(&seed) % (i % 8 ? 6 : 60);
            all[i] = (struct numbered_range){.start = start, .end = start + length, .id = i};
            address_ranges_add(&ranges, start, start + length, i);
        }
        address_ranges_sort(&ranges);
        for (uint64_t address = 0; address < ADDRESSES + 60; address++) {
            const struct numbered_range *found = address_ranges_find(&ranges, address);
            assert_int_equal(found ? found->id : NO_ID, innermost_by_scan(all, address));
        }
        address_ranges_free(&ranges);
    }
}

static void assert_demangles(const char *symbol, bool is_ada, const char *expected)
{
    char *name = demangle(symbol, is_ada);
    assert_string_equal(name ? name : "(unchanged)", expected);
    free(name);
}

static void each_language_is_demangled(void **state)
{
    (void)state;
    assert_demangles("_ZN5cache3addEPKcm", false, "cache::add(char const*, unsigned long)");
    assert_demangles("_Z4growi.cold", false, "grow(int) [clone .cold]");
    assert_demangles("_Z4growi@@PLUG_1", false, "grow(int)@@PLUG_1");
    assert_demangles("_ZN4shop4cart3add17h0123456789abcdefE", false, "shop::cart::add");
    assert_demangles("_RNvNtCs1234_4shop4cart3add", false, "shop::cart::add");
    assert_demangles("shop__cart__add", true, "shop.cart.add");
    assert_demangles("shop__cart__add", false, "(unchanged)");
    assert_demangles("__gnat_malloc", true, "(unchanged)");
    assert_demangles("_Zbroken", false, "(unchanged)");
}

static void a_symbol_of_thousands_of_characters_is_demangled(void **state)
{
    (void)state;
    char symbol[3020] = "_Z3000";
    memcpy((char *)memset(symbol + strlen(symbol), 'f', 3000) + 3000, "i", sizeof "i");
    char *name = demangle(symbol, false);
    assert_non_null(name);
    assert_string_equal(name + 2999, "f(int)");
    free(name);
}

static void a_file_that_cannot_be_verified_gives_no_names(void **state)
{
    (void)state;
    struct profile *profile = profile_new();
    array_push(&profile->modules, (struct module){.path = "/proc/self/exe",
                                                  .size_bytes = UNMEASURED,
                                                  .mtime_ns = UNMEASURED});
    for (uint64_t offset = 0; offset < 0x10000; offset += 64)
        array_push(&profile->frames, (struct frame){.kind = FRAME_CODE, .offset = offset});
    struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){0});
    symbolizer_name_frames(symbolizer, profile);
    symbolizer_name_frames(symbolizer, profile);
    assert_int_equal(profile->locations.count, 0);
    assert_int_equal(profile->warnings.count, 1);
    assert_string_equal(profile->warnings.items[0].code, "binary_unverified");
    symbolizer_free(symbolizer);
    profile_free(profile);
}

/* A profile of a copy of this program, with frames all over its code. */
static struct profile *profile_of_own_copy(char *path)
{
    int from = open("/proc/self/exe", O_RDONLY);
    int to = mkstemp(path);
    assert_true(sendfile(to, from, NULL, INT32_MAX) > 0);
    close(from);
    close(to);
    struct profile *profile = profile_new();
    struct elf_file *file = elf_file_open(path);
    const struct timespec *mtime = &file->status.st_mtim; /* Not every linker adds a build ID. */
    array_push(&profile->modules,
               (struct module){.path = path,
                               .build_id = profile_text(profile, file->build_id),
                               .size_bytes = file->status.st_size,
                               .mtime_ns = mtime->tv_sec * INT64_C(1000000000) + mtime->tv_nsec});
    GElf_Shdr code;
    assert_non_null(gelf_getshdr(elf_file_section(file, ".text"), &code));
    for (uint64_t at = code.sh_addr; at < code.sh_addr + code.sh_size; at += code.sh_size / 100)
        array_push(&profile->frames, (struct frame){.kind = FRAME_CODE, .offset = at});
    elf_file_close(file);
    return profile;
}

static void an_opened_file_may_be_deleted_but_not_overwritten(void **state)
{
    (void)state;
    for (int overwritten = 0; overwritten <= 1; overwritten++) {
        char path[] = "./copy.XXXXXX";
        struct profile *profile = profile_of_own_copy(path);
        struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){0});
        symbolizer_prepare(symbolizer, profile->modules.items, 1);
        assert_int_equal(overwritten ? truncate(path, 0) : unlink(path), 0);
        symbolizer_name_frames(symbolizer, profile);
        assert_int_equal(profile->warnings.count, overwritten);
        assert_between(profile->locations.count, overwritten ? 0 : 50, overwritten ? 0 : 1000);
        unlink(path);
        symbolizer_free(symbolizer);
        profile_free(profile);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_agree_with_a_scan),
        cmocka_unit_test(each_language_is_demangled),
        cmocka_unit_test(a_symbol_of_thousands_of_characters_is_demangled),
        cmocka_unit_test(a_file_that_cannot_be_verified_gives_no_names),
        cmocka_unit_test(an_opened_file_may_be_deleted_but_not_overwritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
