#include "analyzer/compare/file_order.h"

#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/text_set.h"
#include "analyzer/formats/files.h"
#include "analyzer/formats/json/outline.h"

static bool is_massif_of_running_process(const char *path)
{
    struct error ignored;
    struct input input;
    bool is_running =
        input_open(&input, path, &ignored) && strstr(input.buffer.items, "\"how\":\"running\"");
    input_close(&input);
    return is_running;
}

/* A Massif file does not tell its process, but a snapshot's name does. A pipe can be read only
 * once, so it counts as a process of its own. */
static struct dated_file date_file(char *path, size_t position, struct key_set *keys)
{
    struct json_head head;
    struct stat status;
    bool is_plain = strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    if (is_plain && json_head_read(path, NULL, &head)) {
        uint32_t process = key_number(keys, key_text(keys, 0, head.run_id), (uint64_t)head.pid);
        free(head.run_id);
        return (struct dated_file){path, process, head.is_running, head.ends_at_us};
    }
    const char *name = lbasename(path), *prefix = "massif.out.";
    char *end = NULL;
    long pid =
        strncmp(name, prefix, strlen(prefix)) == 0 ? strtol(name + strlen(prefix), &end, 10) : 0;
    long number = pid > 0 && *end == '.' ? strtol(end + 1, &end, 10) : 0;
    if (!is_plain || pid <= 0 || *end || (number && !is_massif_of_running_process(path)))
        return (struct dated_file){path, .process = key_number(keys, 0, position)};
    uint32_t folder = key_bytes(keys, key_text(keys, 0, prefix), path, (size_t)(name - path));
    return (struct dated_file){path, key_number(keys, folder, (uint64_t)pid), number != 0, number};
}

static int compare_dates(const void *left, const void *right)
{
    const struct dated_file *a = left, *b = right;
    if (a->process != b->process)
        return a->process > b->process ? 1 : -1;
    if (a->is_running != b->is_running)
        return a->is_running ? -1 : 1;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : strverscmp(a->path, b->path);
}

struct dated_file *files_in_order(char *const *paths, size_t count)
{
    struct dated_file *files = xcalloc(count, sizeof *files);
    struct key_set keys = {0};
    for (size_t i = 0; i < count; i++)
        files[i] = date_file(paths[i], i, &keys);
    key_set_free(&keys);
    qsort(files, count, sizeof *files, compare_dates);
    return files;
}

bool files_are_a_series(const struct dated_file *files, size_t count)
{
    return files[0].process == files[count - 1].process && files[count - 2].is_running;
}
