#include "analyzer/formats/massif/trailer.h"

#include <json-c/json_tokener.h>
#include <string.h>

#include "analyzer/formats/json/json.h"
#include "analyzer/formats/json/record.h"
#include "analyzer/model/estimates.h"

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
