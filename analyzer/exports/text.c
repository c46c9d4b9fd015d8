#include "analyzer/base/text.h"
#include "analyzer/exports/exports.h"
#include "analyzer/formats/json_text.h"

char *export_text(const char *text)
{
    struct json_object *valid = json_text_new(text && *text ? text : "???");
    char *copy = xstrdup(json_object_get_string(valid));
    json_object_put(valid);
    text_make_printable(copy);
    return copy;
}
