#include "analyzer/leaks/program_wishes.h"

#include <ctype.h>
#include <string.h>

#include "analyzer/leaks/suppressions.h"
#include "common/elf_inspect.h"

static void add_default_rule(suppression_list *rules, struct profile *profile, const char *text)
{
    char *line = xstrdup(text + strspn(text, " \t\r"));
    for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    if (*line && *line != '#' && !suppressions_add_line(rules, line, line))
        profile_warn(
            profile, "suppressions_unread", 1,
            "a line of __lsan_default_suppressions is not leak:PATTERN, and is passed over");
    free(line);
}

static void apply_rules(struct profile *profile, const struct recording *recording)
{
    suppression_list rules = {0};
    if (recording->header->leak_check_is_off)
        suppressions_add_line(&rules, "__lsan_is_turned_off", "leak:*");
    for (struct chunk_view chunk = {0}; recording_next_chunk(recording, &chunk);) {
        for (const struct rec_record *record;
             chunk.kind == REC_CHUNK_PLACES && (record = chunk_take_record(recording, &chunk));) {
            const char *text = ((const struct rec_text *)record)->text;
            if (record->kind == REC_LEAK_RULE)
                add_default_rule(&rules, profile, text);
            else if (record->kind == REC_REGION && strcmp(text, REC_REGION_UNCHECKED) == 0)
                suppressions_add_line(&rules, text, "leak:^" REC_REGION_UNCHECKED "$");
        }
    }
    profile_suppress(profile, &rules);
    suppressions_free(&rules);
}

/* A client request is a row of rotations that add up to nothing, so it cannot be seen to run. The
 * instructions just before it store the request's number. */
enum { MALLOCLIKE_BLOCK = 0x1301, MEMPOOL_ALLOC = 0x1305, REQUEST_SETUP_BYTES = 160 };

#if defined(__x86_64__)
static const char request_mark[] =
    "\x48\xC1\xC7\x03\x48\xC1\xC7\x0D\x48\xC1\xC7\x3D\x48\xC1\xC7\x33";

static bool holds_number(uint32_t word, uint32_t number)
{
    return word == number;
}
#else
static const char request_mark[] =
    "\x8C\x0D\xCC\x93\x8C\x35\xCC\x93\x8C\xCD\xCC\x93\x8C\xF5\xCC\x93";

/* A movz into any register, of either width. */
static bool holds_number(uint32_t word, uint32_t number)
{
    return (word & 0x7FFFFFE0) == (0x52800000 | number << 5);
}
#endif

static bool has_pool_request(const char *code, size_t size)
{
    for (const char *mark = code;
         (mark = memmem(mark, size - (size_t)(mark - code), request_mark, sizeof request_mark - 1));
         mark++) {
        for (const char *at = mark - code > REQUEST_SETUP_BYTES ? mark - REQUEST_SETUP_BYTES : code;
             at < mark; at++) {
            uint32_t word;
            memcpy(&word, at, sizeof word);
            if (holds_number(word, MALLOCLIKE_BLOCK) || holds_number(word, MEMPOOL_ALLOC))
                return true;
        }
    }
    return false;
}

static bool tells_valgrind_of_pools(const char *path)
{
    struct elf_image image;
    struct stat status;
    if (!elf_image_open(&image, path, &status))
        return false;
    uint64_t size = 0;
    const char *code = elf_image_section(&image, ".text", &size);
    bool tells = code && has_pool_request(code, size);
    elf_image_close(&image);
    return tells;
}

void profile_apply_annotations(struct profile *profile, const struct recording *recording)
{
    if (!profile->inspection)
        return;
    apply_rules(profile, recording);
    if (recording->is_foreign || profile->pools.count > 0)
        return;
    for (size_t i = 0; i < profile->modules.count; i++) {
        if (!tells_valgrind_of_pools(profile->modules.items[i].path))
            continue;
        profile_warn(profile, "valgrind_pools_unseen", 1,
                     "%s tells Valgrind of its pools by client requests, which massline does not "
                     "see, so no piece of them is found lost; call massline_pool_alloc and "
                     "massline_pool_free (massline.h) beside them",
                     profile->modules.items[i].path);
        return;
    }
}
