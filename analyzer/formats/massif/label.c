#include "analyzer/formats/massif/label.h"

#include <inttypes.h>
#include <json-c/json_tokener.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/formats/massif/massif.h"
#include "analyzer/model/estimates.h"

static const char unknown[] = "???";

static const char *known_text(struct profile *profile, const char *text)
{
    return *text && strcmp(text, unknown) != 0 ? profile_text(profile, text) : NULL;
}

static bool parse_threshold_line(struct profile *profile, const char *text)
{
    static const char marker[] = " below massif's threshold (";
    const char *found = strncmp(text, "in ", 3) == 0 ? strstr(text, marker) : NULL;
    double percent = found ? strtod(found + strlen(marker), NULL) : 0;
    if (percent > 0 && percent <= 100)
        profile->settings.threshold_percent = percent;
    return found;
}

/* Returns the " (" that matches the text's final ')'. Paths hold parentheses too. */
static char *find_place(char *text)
{
    size_t open = 0;
    for (char *at = text + strlen(text); at > text;) {
        at--;
        open += *at == ')';
        if (open == 0)
            return NULL;
        if (*at == '(' && --open == 0)
            return at > text && at[-1] == ' ' ? at - 1 : NULL;
    }
    return NULL;
}

/* Takes "in OBJECT" and "FILE:LINE"; anything else in parentheses is part of the name. */
static bool parse_place(struct profile *profile, char *place, struct massif_label *label)
{
    char *colon = strrchr(place, ':');
    if (strcmp(place, MASSIF_REGION_PLACE) == 0) {
        label->kind = FRAME_REGION;
    } else if (strncmp(place, "in ", 3) == 0) {
        label->object = known_text(profile, place + 3);
    } else if (colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")]) {
        *colon = '\0';
        label->location.file = known_text(profile, place);
        label->location.line = (uint32_t)strtoul(colon + 1, NULL, 10);
    } else {
        return false;
    }
    return true;
}

/* A C++ demangler leaves Rust's "_$LT$T$GT$::f::h0123456789abcdef". Returns the symbol that it was
 * given, which the caller frees; or NULL. */
static char *rust_symbol_behind(const char *name)
{
    if (!strchr(name, '$') || !strstr(name, "::h"))
        return NULL;
    char *symbol = xmalloc(2 * strlen(name) + sizeof "_ZN0E");
    char *out = stpcpy(symbol, "_ZN");
    for (const char *part = name; *part; part += strspn(part, ":")) {
        int length = (int)strcspn(part, ":");
        out += sprintf(out, "%d%.*s", length, length, part);
        part += length;
    }
    memcpy(out, "E", sizeof "E");
    return symbol;
}

/* Valgrind's demangler is often older than the Rust compiler. Takes the name over. */
static char *demangle_rust(char *name)
{
    char *symbol = rust_symbol_behind(name);
    char *plain = rust_demangle(symbol ? symbol : name, 0);
    free(symbol);
    free(plain ? name : NULL);
    return plain ? plain : name;
}

struct massif_label massif_label_parse(struct profile *profile, const char *text)
{
    struct massif_label label = {.kind = FRAME_CODE};
    text += strspn(text, " \t");
    if (parse_threshold_line(profile, text)) {
        label.kind = FRAME_NOTE;
        label.location.function = profile_text(profile, "(below Massif's threshold)");
        return label;
    }
    char *end = NULL;
    uint64_t address = strncmp(text, "0x", 2) == 0 ? strtoull(text, &end, 16) : 0;
    if (end && *end == ':') {
        label.address = address;
        text = end + 1 + strspn(end + 1, " ");
    }
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t", text[length - 1]))
        length--;
    char *name = xstrndup(text, length);
    char *place = find_place(name);
    if (place) {
        name[length - 1] = '\0';
        if (parse_place(profile, place + 2, &label))
            *place = '\0';
        else
            name[length - 1] = ')';
    }
    if (label.kind == FRAME_CODE)
        name = demangle_rust(name);
    label.location.function =
        label.kind == FRAME_CODE ? known_text(profile, name) : profile_text(profile, name);
    free(name);
    return label;
}

uint64_t massif_address(const struct profile *profile, const struct frame *frame)
{
    if (frame->kind != FRAME_CODE)
        return 0;
    return frame->offset +
           (frame->module == NO_ID ? 0 : profile->modules.items[frame->module].bias);
}

uint32_t massif_label_count(const struct profile *profile, const struct frame *frame)
{
    bool inlined = profile->settings.read_inline_info && frame->location_count > 1;
    return inlined ? frame->location_count : 1;
}

bool massif_is_below_main(const char *function)
{
    static const char *const names[] = {"__libc_start_call_main", "__libc_start_main", "_start"};
    for (size_t i = 0; function && i < sizeof names / sizeof *names; i++)
        if (strcmp(function, names[i]) == 0)
            return true;
    return false;
}

/* --fullpath-after: the first of its strings that occurs in the folder cuts the path there. */
static const char *shown_path(const struct settings *settings, const char *path)
{
    const char *base = lbasename(path);
    if (settings->fullpath_after.count == 0 || base == path)
        return base;
    const char *last_slash = base - 1;
    for (size_t i = 0; i < settings->fullpath_after.count; i++) {
        const char *marker = settings->fullpath_after.items[i];
        const char *found = memmem(path, (size_t)(last_slash - path), marker, strlen(marker));
        if (found) {
            path = found + strlen(marker);
            break;
        }
    }
    if (path == last_slash)
        return base;
    return path + 1 < last_slash && strncmp(path, "./", 2) == 0 ? path + 2 : path;
}

static struct location shown_location(const struct profile *profile, const struct frame *frame,
                                      uint32_t index)
{
    if (frame->location_count == 0)
        return (struct location){.function = unknown};
    const struct location *locations = &profile->locations.items[frame->first_location];
    struct location location = locations[index];
    if (!profile->settings.read_inline_info)
        location.function = locations[frame->location_count - 1].function;
    if (!location.function)
        location.function = unknown;
    else if (!profile->settings.show_below_main && massif_is_below_main(location.function))
        location.function = "(below main)";
    return location;
}

char *massif_label_format(const struct profile *profile, const struct frame *frame, uint32_t index)
{
    struct location location = shown_location(profile, frame, index);
    char *place;
    if (frame->kind == FRAME_REGION)
        place = xstrdup(" (" MASSIF_REGION_PLACE ")");
    else if (location.file)
        place = xasprintf(" (%s:%" PRIu32 ")", shown_path(&profile->settings, location.file),
                          location.line);
    else if (frame->module != NO_ID)
        place = xasprintf(" (in %s)", profile->modules.items[frame->module].path);
    else
        place = xstrdup("");
    uint64_t address = massif_address(profile, frame);
    char *label = xasprintf(" 0x%" PRIX64 ": %s%s", address, location.function, place);
    free(place);
    massif_make_one_line(label);
    return label;
}

void massif_make_one_line(char *text)
{
    while ((text = strpbrk(text, "\r\n")))
        *text = ' ';
}

#define OPENING "#massline "

enum { LONGEST_MARK = 1 << 20 };

struct head {
    const char *written_by, *run_id;
    int64_t snapshots;
};

static const struct json_field head_fields[] = {
    {"written_by", FIELD_OPTIONAL_TEXT, offsetof(struct head, written_by), NULL},
    {"run_id", FIELD_OPTIONAL_TEXT, offsetof(struct head, run_id), NULL},
    {"snapshots", FIELD_FIGURE, offsetof(struct head, snapshots), NULL},
    {0},
};

/* Its keys are left out while all is as usual, since people see this line. */
static void put_unusual(struct json_object *object, const struct profile *profile)
{
    if (!ended_cleanly(profile) || !profile->ended.destructors_ran)
        json_put(object, "ended", json_ended_new(&profile->ended));
    if (profile_is_sampled(profile))
        json_put(object, "sampling", json_sampling_new(profile));
    const struct other_process *larger = profile_larger_process(profile);
    if (larger)
        json_put(object, "larger_process", json_record_new(json_other_process_fields, larger));
    if (profile->complete)
        return;
    struct json_object *warnings = json_object_new_array();
    for (size_t i = 0; i < profile->warnings.count; i++)
        json_object_array_add(warnings,
                              json_record_new(json_warning_fields, &profile->warnings.items[i]));
    json_put(object, "incomplete", warnings);
}

char *massif_trailer_new(const struct profile *profile, size_t snapshot_count)
{
    if (!profile->written_by && profile->complete)
        return NULL;
    struct json_object *object = json_record_new(
        head_fields, &(struct head){profile->written_by, profile->run_id, (int64_t)snapshot_count});
    put_unusual(object, profile);
    /* The mark is found by its '#', so it holds no other. */
    const char *json = json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE);
    char *mark = xmalloc(sizeof OPENING + 6 * strlen(json)), *end = stpcpy(mark, OPENING);
    for (; *json; json++)
        end = *json == '#' ? stpcpy(end, "\\u0023") : mempcpy(end, json, 1);
    *end = '\0';
    json_object_put(object);
    return mark;
}

char *massif_trailer_find(char *description)
{
    char *last = strrchr(description, '#');
    return last && strncmp(last, OPENING "{", sizeof OPENING) == 0 ? last : NULL;
}

static bool read_record(struct profile *profile, struct json_object *object,
                        const struct json_field *fields, void *record)
{
    bool is_sound = json_object_is_type(object, json_type_object);
    for (; is_sound && fields->key; fields++)
        is_sound =
            !json_field_read(profile, fields, json_object_object_get(object, fields->key), record);
    return is_sound;
}

static bool read_unusual(struct profile *profile, struct json_object *object)
{
    struct json_object *ended = json_object_object_get(object, "ended");
    struct json_object *larger = json_object_object_get(object, "larger_process");
    struct json_object *warnings = json_object_object_get(object, "incomplete");
    struct json_object *sampling = json_object_object_get(object, "sampling");
    struct other_process other = {0};
    profile->ended = (struct ended){.how = ENDED_EXIT, .destructors_ran = true};
    profile->complete = !warnings;
    if ((ended && !read_record(profile, ended, json_ended_fields, &profile->ended)) ||
        (larger && !read_record(profile, larger, json_other_process_fields, &other)) ||
        (sampling && !read_record(profile, sampling, json_sampling_fields, &profile->sampling)) ||
        (warnings && !json_object_is_type(warnings, json_type_array)))
        return false;
    if (larger)
        array_push(&profile->others, other);
    for (size_t i = 0; warnings && i < json_object_array_length(warnings); i++) {
        struct warning warning = {0};
        if (!read_record(profile, json_object_array_get_idx(warnings, i), json_warning_fields,
                         &warning))
            return false;
        array_push(&profile->warnings, warning);
    }
    return true;
}

bool massif_trailer_read(const char *mark, struct profile *profile, int64_t *snapshot_count)
{
    struct json_object *object =
        strlen(mark) <= LONGEST_MARK ? json_tokener_parse(mark + strlen(OPENING)) : NULL;
    struct head head = {0};
    bool is_sound =
        read_record(profile, object, head_fields, &head) && read_unusual(profile, object);
    json_object_put(object);
    profile->written_by = head.written_by;
    profile->run_id = head.run_id;
    *snapshot_count = head.snapshots;
    return is_sound;
}
