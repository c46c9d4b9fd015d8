#include "analyzer/launch/preflight.h"

#include <dlfcn.h>
#include <errno.h>
#include <libiberty/libiberty.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/error.h"
#include "analyzer/base/text.h"
#include "analyzer/base/text_set.h"
#include "analyzer/leaks/suppressions.h"
#include "analyzer/symbols/debug_files.h"
#include "common/elf_inspect.h"

/* MASSLINE_OPTIONS, then the command line's options, which so win over them. */
static char *gather_options(char *const *words, const char *end)
{
    const char *from_environment = getenv("MASSLINE_OPTIONS");
    char *text = xstrdup(from_environment ? from_environment : "");
    for (char *const *word = words; *word && *word != end; word++) {
        char *quoted = text_shell_word(*word);
        if (strcmp(*word, "--") != 0)
            text = reconcat(text, text, " ", quoted, NULL);
        free(quoted);
    }
    return text;
}

static bool check_environment_options(struct error *error)
{
    char message[OPTION_MESSAGE_SIZE], *words[RUN_PLAN_MAX_WORDS];
    const char *given = getenv("MASSLINE_OPTIONS");
    char *text = xstrdup(given ? given : "");
    struct run_options options = run_options_defaults;
    bool is_good = option_split_words(text, words, RUN_PLAN_MAX_WORDS, message) >= 0 &&
                   run_options_parse(&options, words, message);
    free(text);
    return is_good || error_set(error, "in MASSLINE_OPTIONS: %s", message);
}

static bool check_log_file(const struct run_plan *plan, struct error *error)
{
    char name[PATH_MAX], message[OPTION_MESSAGE_SIZE];
    if (!plan->options.log_file)
        return true;
    return (run_expand_name(plan->options.log_file, plan->root_pid, environ, name, sizeof name,
                            message) &&
            run_plan_check_writable(plan, name, message)) ||
           error_set(error, "%s", message);
}

bool make_plan(struct run_plan *plan, char *const *words, const char *end, struct error *error)
{
    char message[OPTION_MESSAGE_SIZE];
    char *text = gather_options(words, end);
    plan->is_attach = !end; /* No program follows the options. */
    bool is_made = check_environment_options(error) &&
                   (run_plan_make(plan, text, environ, message) || error_set(error, "%s", message));
    free(text);
    return is_made && check_log_file(plan, error) &&
           (!plan->options.inspect ||
            profile_suppress_by_files(NULL, &plan->options.suppressions, NULL, error)) &&
           (!plan->options.debuginfod || debuginfod_available(error));
}

int preflight_program(const char *name, const struct run_options *options, char path[PATH_MAX],
                      struct error *error)
{
    static const char *const obstacles[] = {
        [PROGRAM_STATIC] = "it is statically linked, so no library can be preloaded; link it "
                           "dynamically, or profile its children with --trace-children=yes",
        [PROGRAM_SET_ID] = "it is set-user-ID or set-group-ID, so the loader ignores preloads; "
                           "profile a copy without that bit, or run as its owner",
        [PROGRAM_CAPABLE] = "it has file capabilities, so the loader ignores preloads; profile a "
                            "copy, which has none, or run as root",
        [PROGRAM_FOREIGN] = "it is 32-bit, or for another processor or C library; build it for "
                            "this system, or use Valgrind's Massif",
        [PROGRAM_SANITIZED] = "it is built with a sanitizer, which replaces malloc; rebuild it "
                              "without -fsanitize",
    };
    int cause = program_find(name, getenv("PATH"), path);
    if (cause) {
        bool was_searched = cause == ENOENT && !strchr(name, '/');
        error_set(error, "cannot run '%s': %s", name,
                  was_searched ? "command not found" : strerror(cause));
        return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }
    enum program_obstacle obstacle = program_inspect(path);
    if (obstacle == PROGRAM_FINE ||
        (obstacle == PROGRAM_STATIC && options->trace_children == CHILDREN_YES))
        return 0;
    error_set(error, "cannot profile '%s': %s", name, obstacles[obstacle]);
    return STATUS_LAUNCHER_FAILED;
}

/* LD_PRELOAD has no way to spell a space or a colon, so such a path gets a link. The link stays,
 * for the programs that a daemon may start later. Takes the path over. */
static char *spellable_path(char *path, struct error *error)
{
    if (!strpbrk(path, " :"))
        return path;
    char *folder =
        xasprintf("/tmp/massline-%u-%08x", (unsigned)geteuid(), (unsigned)text_hash(0, path));
    char *link = concat(folder, "/", lbasename(path), NULL);
    for (char *at = link; (at = strpbrk(at, " :"));)
        *at = '_';
    struct stat status;
    bool is_private = (mkdir(folder, 0755) == 0 || errno == EEXIST) &&
                      lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
                      status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
    char *target =
        is_private && (symlink(path, link) == 0 || errno == EEXIST) ? lrealpath(link) : NULL;
    if (!target || strcmp(target, path) != 0) {
        error_set(error, "LD_PRELOAD cannot spell '%s', and no link to it could be made in '%s'",
                  path, folder);
        free(link);
        link = NULL;
    }
    free(target);
    free(folder);
    free(path);
    return link;
}

char *preflight_own_library(struct error *error)
{
    char *command = lrealpath("/proc/self/exe");
    char *wanted =
        xasprintf("%.*s../lib/libmassline.so", (int)(lbasename(command) - command), command);
    char *path = realpath(wanted, NULL);
    if (!path)
        error_set(error, "cannot find '%s': %s", wanted, strerror(errno));
    free(wanted);
    free(command);
    return path ? spellable_path(path, error) : NULL;
}

/* Looks where the loader does; opening an allocator here would run it. */
static char *find_shared_library(const char *name)
{
    void *self = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size;
    dlinfo(self, RTLD_DI_SERINFOSIZE, &size);
    Dl_serinfo *search = xmemdup(&size, sizeof size, size.dls_size);
    dlinfo(self, RTLD_DI_SERINFO, search);
    const Dl_serpath *folders = search->dls_serpath;
    char *found = NULL;
    for (unsigned i = 0; !found && i <= search->dls_cnt; i++) {
        char *path =
            concat(i < search->dls_cnt ? folders[i].dls_name : "/usr/local/lib", "/", name, NULL);
        found = realpath(path, NULL);
        free(path);
    }
    free(search);
    return found;
}

static bool is_native_library(const char *path)
{
    Elf64_Ehdr header = {0};
    FILE *file = fopen(path, "re");
    bool is_library = file && fread(&header, sizeof header, 1, file) == 1 &&
                      memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN;
    if (file)
        fclose(file);
    return is_library && program_inspect(path) != PROGRAM_FOREIGN;
}

static char *find_allocator(const char *choice, struct error *error)
{
    static const struct {
        const char *name, *files[2], *package;
    } known[] = {
        {"jemalloc", {"libjemalloc.so.2", "libjemalloc.so"}, "libjemalloc2"},
        {"tcmalloc", {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"}, "libtcmalloc-minimal4"},
        {"mimalloc", {"libmimalloc.so.2", "libmimalloc.so.3"}, "libmimalloc-dev"},
    };
    char *path = NULL;
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (strcmp(choice, known[i].name) != 0)
            continue;
        for (int file = 0; !path && file < 2; file++)
            path = find_shared_library(known[i].files[file]);
        if (!path)
            error_set(error, "--allocator=%s needs %s, from the package %s", choice,
                      known[i].files[0], known[i].package);
        return path ? spellable_path(path, error) : NULL;
    }
    path = realpath(choice, NULL);
    if (path && is_native_library(path))
        return spellable_path(path, error);
    error_set(error, "--allocator takes jemalloc, tcmalloc, mimalloc or a shared library: '%s': %s",
              choice, path ? "it is none of these" : strerror(errno));
    free(path);
    return NULL;
}

char *preflight_preload(const struct run_options *options, struct error *error)
{
    char *preload = preflight_own_library(error);
    char *allocator =
        preload && options->allocator ? find_allocator(options->allocator, error) : NULL;
    if (!preload || (options->allocator && !allocator)) {
        free(preload);
        return NULL;
    }
    const char *others[] = {allocator, getenv("LD_PRELOAD")};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        if (others[i] && others[i][0])
            preload = reconcat(preload, preload, ":", others[i], NULL);
    free(allocator);
    return preload;
}
