/* Outputs may have any name and be huge, so files are told apart by their first part alone. */
#include "analyzer/report/report.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/array.h"
#include "analyzer/formats/json/outline.h"

enum { TWIN_SECONDS = 2 }; /* A run writes its Massif file and its JSON within this time. */

struct candidate {
    char *name;
    double modified;
    bool is_json;
};

struct candidates {
    ARRAY(struct candidate) files;
};

static void consider(struct candidates *candidates, const char *name)
{
    struct stat status;
    if (*name == '.' || stat(name, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    struct error ignored;
    struct input input;
    bool is_open = input_open(&input, name, &ignored);
    const char *start = is_open ? input.buffer.items + input.position : "";
    start += strspn(start, " \t\r\n");
    bool is_json =
        *start == '{' && (fnmatch("massline.*.json", name, 0) == 0 || json_head_is_ours(&input));
    if (is_json || strncmp(start, "desc: ", 6) == 0)
        array_push(&candidates->files, (struct candidate){xstrdup(name),
                                                          (double)status.st_mtim.tv_sec +
                                                              (double)status.st_mtim.tv_nsec / 1e9 +
                                                              (is_json ? TWIN_SECONDS : 0),
                                                          is_json});
    input_close(&input);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->modified != b->modified)
        return a->modified > b->modified ? -1 : 1;
    return strverscmp(b->name, a->name);
}

static const char *foremost_of_run(const struct candidates *candidates, int *profile_count)
{
    const struct candidate *files = candidates->files.items;
    const char *foremost = files[0].name;
    struct json_head best;
    *profile_count = 1;
    if (!files[0].is_json || !json_head_read(foremost, NULL, &best))
        return foremost;
    for (size_t i = 1; i < candidates->files.count; i++) {
        struct json_head head;
        if (!files[i].is_json || !json_head_read(files[i].name, best.run_id, &head))
            continue;
        ++*profile_count;
        if (matters_more(head.importance, best.importance)) {
            foremost = files[i].name;
            best.importance = head.importance;
        }
        free(head.run_id);
    }
    free(best.run_id);
    return foremost;
}

char *newest_run_foremost_profile(int *profile_count, struct error *error)
{
    DIR *folder = opendir(".");
    if (!folder) {
        error_set(error, "cannot list this folder: %s", strerror(errno));
        return NULL;
    }
    struct candidates candidates = {0};
    for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        consider(&candidates, entry->d_name);
    closedir(folder);
    if (!candidates.files.count) {
        error_set(error, "there is no profile in this folder");
        error->hint = "make one with 'massline run PROGRAM', or name a file";
        return NULL;
    }
    qsort(candidates.files.items, candidates.files.count, sizeof(struct candidate),
          compare_newest_first);
    char *name = xstrdup(foremost_of_run(&candidates, profile_count));
    for (size_t i = 0; i < candidates.files.count; i++)
        free(candidates.files.items[i].name);
    array_free(&candidates.files);
    return name;
}
