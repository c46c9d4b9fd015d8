#include "analyzer/formats/files.h"

#include <string.h>

#include "analyzer/base/output.h"
#include "analyzer/base/text.h"
#include "analyzer/formats/input.h"
#include "analyzer/formats/json/json.h"
#include "analyzer/formats/massif/massif.h"
#include "include/recording.h"

/* Files that people mistake for profiles, by their first bytes. */
static const struct {
    const char *magic, *cause, *hint;
} strangers[] = {
    {"\xFF\xFE", "the text is UTF-16", "convert it with 'iconv -f UTF-16 -t UTF-8'"},
    {"\xFE\xFF", "the text is UTF-16", "convert it with 'iconv -f UTF-16 -t UTF-8'"},
    {"BZh", "it is compressed with bzip2", "pipe it through 'bzcat', and give '-' as the file"},
    {"\3757zXZ", "it is compressed with xz", "pipe it through 'xzcat', and give '-' as the file"},
    {"\x28\xB5\x2F\xFD", "it is compressed with zstd",
     "pipe it through 'zstdcat', and give '-' as the file; or if heaptrack wrote it, make a "
     "Massif file of it with 'heaptrack_print -M massif.out FILE'"},
    {REC_MAGIC, "it is an unfinished recording", "finish it with 'massline recover FILE'"},
    {"\177ELF", "it is a program, not a profile", "profile it with 'massline run PROGRAM'"},
};

static bool refuse(struct input *input, const char *cause, const char *hint)
{
    input_fail(input, "%s", cause);
    input->error->hint = hint;
    return false;
}

/* Its first line gives two versions, in hex. */
static bool is_heaptrack_data(const char *start)
{
    char line[32];
    snprintf(line, sizeof line, "%.31s", start);
    int length = 0;
    sscanf(line, "v %*[0-9a-f]%*[ 0-9a-f]%n", &length);
    return length > 0 && line[length] == '\n';
}

static bool read_profile(struct input *input, struct profile *profile)
{
    const char *start = input->buffer.items + input->position;
    if (is_heaptrack_data(start))
        return refuse(input, "it is heaptrack's raw data",
                      "make a Massif file of it with 'heaptrack_print -M massif.out FILE'");
    for (size_t i = 0; i < sizeof strangers / sizeof *strangers; i++)
        if (starts_with(start, strangers[i].magic))
            return refuse(input, strangers[i].cause, strangers[i].hint);
    if (!input_check_size(input))
        return false;
    start += strspn(start, " \t\r\n");
    bool only_blanks = start == input->buffer.items + input->buffer.count;
    if (only_blanks && gzeof(input->file))
        return refuse(input, "the file is empty", NULL);
    if (*start == '{')
        return json_read(input, profile);
    if (starts_with(start, "desc:") && strchr(start, '\r') && !strchr(start, '\n'))
        return refuse(input, "its lines end in CR alone", "convert it with: tr '\\r' '\\n'");
    if (only_blanks || *start == '#' || starts_with(start, "desc:") || starts_with(start, "cmd:") ||
        starts_with(start, "snapshot="))
        return massif_read(input, profile);
    input->line_number = 1;
    return refuse(input, "not a profile: a Massif file starts with 'desc:', and JSON with '{'",
                  "make a profile with 'massline run PROGRAM'");
}

struct profile *profile_load(const char *path, struct error *error)
{
    struct profile *profile = profile_new();
    struct input input;
    if (!input_open(&input, path, error) || !read_profile(&input, profile)) {
        profile_free(profile);
        profile = NULL;
    }
    input_close(&input);
    return profile;
}

static bool save(const struct profile *profile, const char *path,
                 void (*write_format)(const struct profile *, FILE *), struct error *error)
{
    struct output output;
    if (!(profile->is_private ? output_open_private : output_open)(&output, path, error))
        return false;
    write_format(profile, output.stream);
    return output_close(&output, error);
}

bool profile_save_massif(const struct profile *profile, const char *path, struct error *error)
{
    return save(profile, path, massif_write, error);
}

bool profile_save_json(const struct profile *profile, const char *path, struct error *error)
{
    return save(profile, path, json_write, error);
}

char *other_process_path(const struct profile *profile, const char *path,
                         const struct other_process *other)
{
    const char *name = profile->massif_source ? other->massif_file : other->json_file;
    if (!name)
        return NULL;
    int folder_length = name[0] == '/' ? 0 : (int)(lbasename(path) - path);
    return xasprintf("%.*s%s%s", folder_length, path, !folder_length && name[0] == '-' ? "./" : "",
                     name);
}

/* A Massif tree adds its root, and the line for what is below the threshold. */
enum { DEEPEST = LIMIT_DEPTH - 2 };

/* Flags the frames of the stacks that are too deep if no frame has more than `most` calls. */
static bool find_too_deep(const struct profile *profile, uint32_t most, bool *frames)
{
    const struct stack *stacks = profile->stacks.items;
    size_t *depths = xcalloc(profile->stacks.count, sizeof *depths);
    for (size_t id = 1; id < profile->stacks.count; id++) {
        uint32_t calls = profile->frames.items[stacks[id].frame].location_count;
        depths[id] = depths[stacks[id].caller] + (calls == 0 ? 1 : calls < most ? calls : most);
    }
    bool found = false;
    for (size_t id = profile->stacks.count; id-- > 1;) {
        if (depths[id] <= DEEPEST)
            continue;
        found = frames[stacks[id].frame] = true;
        depths[stacks[id].caller] = depths[id];
    }
    free(depths);
    return found;
}

/* Keeps the innermost calls, and the function that they were all inlined in. */
static void thin_frame(struct profile *profile, struct frame *frame, uint32_t most)
{
    uint32_t first = frame->first_location, last = first + frame->location_count - 1;
    frame->first_location = (uint32_t)profile->locations.count;
    frame->location_count = most;
    for (uint32_t i = 0; i < most; i++) {
        struct location location = profile->locations.items[i + 1 < most ? first + i : last];
        array_push(&profile->locations, location);
    }
}

void profile_fit_depth_limit(struct profile *profile)
{
    uint32_t most = 0;
    for (size_t id = 0; id < profile->frames.count; id++)
        if (profile->frames.items[id].location_count > most)
            most = profile->frames.items[id].location_count;
    bool *involved = xcalloc(profile->frames.count, sizeof *involved);
    while (most > 1 && find_too_deep(profile, most, involved))
        most -= 1 + most / 8;
    int64_t thinned = 0;
    for (size_t id = 0; id < profile->frames.count; id++) {
        if (involved[id] && profile->frames.items[id].location_count > most) {
            thin_frame(profile, &profile->frames.items[id], most);
            thinned++;
        }
    }
    free(involved);
    if (thinned > 0)
        profile_warn(profile, "inlined_calls_dropped", thinned,
                     "some stacks have over %d calls, so their frames show at most %u inlined ones",
                     LIMIT_DEPTH, most - 1);
}
