#include "analyzer/symbolize/symbolize.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/text.h"
#include "analyzer/formats/files.h"
#include "analyzer/symbols/debug_files.h"
#include "analyzer/symbols/symbolizer.h"
#include "analyzer/types/stack_types.h"

enum { MODULES_LISTED = 10 };

/* Counts of the frames that lie in modules. */
struct coverage {
    int64_t frames, named, with_lines;
};

static void count_frame(struct coverage *coverage, const struct profile *profile,
                        const struct frame *frame)
{
    coverage->frames++;
    if (frame->location_count == 0)
        return;
    const struct location *outermost =
        &profile->locations.items[frame->first_location + frame->location_count - 1];
    coverage->named += outermost->function != NULL;
    coverage->with_lines += outermost->file != NULL;
}

/* `by_module` may be NULL. */
static struct coverage measure_coverage(const struct profile *profile, struct coverage *by_module)
{
    struct coverage all = {0};
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct frame *frame = &profile->frames.items[i];
        if (frame->kind != FRAME_CODE || frame->module == NO_ID)
            continue;
        count_frame(&all, profile, frame);
        if (by_module)
            count_frame(&by_module[frame->module], profile, frame);
    }
    return all;
}

static void list_nameless_modules(const struct profile *profile, const struct coverage *by_module)
{
    int count = 0;
    for (size_t i = 0; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        int64_t nameless = by_module[i].frames - by_module[i].named;
        if (nameless > 0 && ++count <= MODULES_LISTED)
            notice("still no names for %s of %s frames in %s (build ID %s)",
                   text_count(nameless).text, text_count(by_module[i].frames).text, module->path,
                   module->build_id ? module->build_id : "unknown");
    }
    if (count > MODULES_LISTED)
        notice("nor in %d more files", count - MODULES_LISTED);
    if (count > 0)
        fputs("hint: install their debug packages (NAME-dbgsym), or give --debug-dir=DIR or "
              "--debuginfod\n",
              stderr);
}

static void print_outcome(const struct profile *profile, struct coverage before)
{
    struct coverage *by_module = xcalloc(profile->modules.count, sizeof *by_module);
    struct coverage after = measure_coverage(profile, by_module);
    notice("of %s frames, %s have names (%s new) and %s have lines (%s new)",
           text_count(after.frames).text, text_count(after.named).text,
           text_count(after.named - before.named).text, text_count(after.with_lines).text,
           text_count(after.with_lines - before.with_lines).text);
    for (size_t i = 0; i < profile->warnings.count; i++)
        if (symbolizer_owns_warning(&profile->warnings.items[i]))
            notice("warning: %s", profile->warnings.items[i].message);
    list_nameless_modules(profile, by_module);
    free(by_module);
}

/* The JSON that a run writes beside this Massif file, if it is there. The caller frees it. */
static char *json_beside(const char *massif_path)
{
    static const char usual[] = "massif.out.";
    const char *name = lbasename(massif_path);
    int folder_length = (int)(name - massif_path);
    char *path = xasprintf("%.*smassline.%s.json", folder_length, massif_path, name);
    if (access(path, R_OK) != 0 && strncmp(name, usual, strlen(usual)) == 0) {
        free(path);
        path = xasprintf("%.*smassline.%s.json", folder_length, massif_path, name + strlen(usual));
    }
    if (access(path, R_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static void refuse_massif_file(const char *path)
{
    notice("'%s' is a Massif file, which lacks the build IDs and load addresses that naming needs",
           path);
    char *json_path = json_beside(path);
    char *json_word = json_path ? text_shell_word(json_path) : xstrdup("massline.PID.json");
    char *massif_word = text_shell_word(path);
    text_make_printable(json_word);
    text_make_printable(massif_word);
    fprintf(stderr,
            "hint: rewrite it from the run's JSON: massline symbolize %s --massif-out-file=%s\n",
            json_word, massif_word);
    if (!json_path)
        fputs("hint: with no JSON, profile the program again once its debug files are installed\n",
              stderr);
    free(massif_word);
    free(json_word);
    free(json_path);
}

/* Finds out what can go wrong before any work is done. */
static bool check_request(const struct symbolize_options *options, const char *path,
                          struct error *error)
{
    struct stat file;
    for (size_t i = 0; i < options->debug_dirs.count; i++) {
        const char *folder = options->debug_dirs.items[i];
        if (stat(folder, &file) != 0)
            return error_set(error, "--debug-dir=%s: %s", folder, strerror(errno));
        if (!S_ISDIR(file.st_mode))
            return error_set(error, "--debug-dir=%s: not a folder", folder);
    }
    const char *suffix = strrchr(path, '.');
    if (!options->output && (strcmp(path, "-") == 0 || (suffix && strcmp(suffix, ".gz") == 0) ||
                             (stat(path, &file) == 0 && S_ISFIFO(file.st_mode)))) {
        error_set(error, "'%s' is a stream or is compressed, so it cannot be changed in place",
                  path);
        error->hint = "name the new profile with -o OUT";
        return false;
    }
    return !options->debuginfod || debuginfod_available(error);
}

static bool add_names(struct profile *profile, const struct symbolize_options *options,
                      const char *path, struct error *error)
{
    struct coverage before = measure_coverage(profile, NULL);
    struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){
        options->debug_dirs.items, options->debug_dirs.count, options->debuginfod});
    symbolizer_name_frames(symbolizer, profile);
    stack_types_assign(symbolizer, profile);
    symbolizer_free(symbolizer);
    profile_fit_depth_limit(profile);
    /* The JSON comes last, so that it survives even if both options name it. */
    if (options->massif_out_file && strcmp(options->massif_out_file, "none") != 0 &&
        !profile_save_massif(profile, options->massif_out_file, error))
        return false;
    if (!profile_save_json(profile, options->output ? options->output : path, error))
        return false;
    print_outcome(profile, before);
    return true;
}

int symbolize_file(const struct symbolize_options *options, const char *path)
{
    struct error error;
    if (!check_request(options, path, &error)) {
        error_print(&error);
        return STATUS_USAGE;
    }
    struct profile *profile = profile_load(path, &error);
    int status = STATUS_FAILED;
    if (profile && profile->massif_source)
        refuse_massif_file(path);
    else if (profile && add_names(profile, options, path, &error))
        status = STATUS_OK;
    else
        error_print(&error);
    profile_free(profile);
    return status;
}
