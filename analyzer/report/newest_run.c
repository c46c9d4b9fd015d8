/* Outputs may have any name and be huge, so files are judged by their first bytes alone. */
#include "analyzer/report/newest_run.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "analyzer/base/array.h"

enum {
    SNIFF_BYTES = 256,
    HEAD_BYTES = 4 << 20, /* The summary follows the command, which may be as long as ARG_MAX. */
    TWIN_SECONDS = 2,     /* A run writes its Massif file and its JSON within this time. */
};

struct candidate {
    char *name;
    double modified;
    bool is_json;
};

struct candidates {
    ARRAY(struct candidate) files;
};

/* The caller frees it. */
static char *read_head(const char *name, unsigned size)
{
    char *head = xmalloc(size + 1);
    gzFile file = gzopen(name, "rbe");
    int length = file ? gzread(file, head, size) : 0;
    head[length > 0 ? length : 0] = '\0';
    gzclose(file);
    return head;
}

/* Returns the text of the key's first value, or "". Inside a string, quotes would be escaped. */
static const char *value_of(const char *json, const char *quoted_key)
{
    for (const char *at = strstr(json, quoted_key); at; at = strstr(at, quoted_key)) {
        at += strlen(quoted_key);
        if (*at == ':')
            return at + strspn(at, ": ");
    }
    return "";
}

static void consider(struct candidates *candidates, const char *name)
{
    struct stat status;
    if (*name == '.' || stat(name, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    char *head = read_head(name, SNIFF_BYTES);
    bool is_json =
        *head == '{' && (strncmp(value_of(head, "\"format\""), "\"massline\"", 10) == 0 ||
                         fnmatch("massline.*.json", name, 0) == 0);
    if (is_json || strncmp(head, "desc: ", 6) == 0)
        array_push(&candidates->files, (struct candidate){xstrdup(name),
                                                          (double)status.st_mtim.tv_sec +
                                                              (double)status.st_mtim.tv_nsec / 1e9 +
                                                              (is_json ? TWIN_SECONDS : 0),
                                                          is_json});
    free(head);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    if (a->modified != b->modified)
        return a->modified > b->modified ? -1 : 1;
    return strverscmp(b->name, a->name);
}

/* Returns the run's id, which the caller frees, and the peak that the process itself added. */
static char *peek(const char *name, int64_t *own_peak_bytes)
{
    char *head = NULL;
    for (unsigned size = 16 << 10; size <= HEAD_BYTES; size *= 16) {
        free(head);
        head = read_head(name, size);
        if (*value_of(head, "\"snapshots\""))
            break;
    }
    int64_t peak = strtoll(value_of(head, "\"peak_bytes\""), NULL, 10);
    int64_t inherited = strtoll(value_of(head, "\"inherited_bytes\""), NULL, 10);
    *own_peak_bytes = inherited > 0 && inherited <= peak ? peak - inherited : peak;
    const char *id = value_of(head, "\"run_id\"");
    char *run_id = *id == '"' ? xstrndup(id + 1, strcspn(id + 1, "\"")) : xstrdup("");
    free(head);
    return run_id;
}

static const char *largest_of_run(const struct candidates *candidates, int *profile_count)
{
    const struct candidate *files = candidates->files.items;
    const char *largest = files[0].name;
    int64_t most = 0;
    char *run_id = files[0].is_json ? peek(largest, &most) : xstrdup("");
    *profile_count = 1;
    for (size_t i = 1; *run_id && i < candidates->files.count; i++) {
        if (!files[i].is_json)
            continue;
        int64_t peak = 0;
        char *id = peek(files[i].name, &peak);
        if (strcmp(id, run_id) == 0) {
            ++*profile_count;
            largest = peak > most ? files[i].name : largest;
            most = peak > most ? peak : most;
        }
        free(id);
    }
    free(run_id);
    return largest;
}

char *newest_run_largest_profile(int *profile_count, struct error *error)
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
    char *name = xstrdup(largest_of_run(&candidates, profile_count));
    for (size_t i = 0; i < candidates.files.count; i++)
        free(candidates.files.items[i].name);
    array_free(&candidates.files);
    return name;
}
