/* Files of suppressions, in LeakSanitizer's form and in memcheck's. One file may mix them. */
#pragma once

#include "analyzer/base/array.h"
#include "analyzer/base/error.h"
#include "analyzer/model/profile.h"
#include "common/options.h"

enum pattern_kind {
    PATTERN_ANYWHERE, /* leak: a part of any function, file or module of the stack. */
    PATTERN_FUNCTION,
    PATTERN_OBJECT,
    PATTERN_SOURCE, /* One frame each. */
    PATTERN_ANY_FRAMES,
};

struct frame_pattern {
    enum pattern_kind kind;
    char *text;      /* A glob, with no two stars together. */
    char *demangled; /* Of a function, for profiles that lack symbols; or NULL. */
};

struct suppression {
    char *name;
    unsigned leak_kinds; /* A bit for each that it hides. */
    ARRAY(struct frame_pattern) patterns;
};

typedef ARRAY(struct suppression) suppression_list;

/* Relative paths start at `folder`, unless that is NULL. memcheck's rules for other errors than
 * leaks are passed over. Free the list even after a failure. */
bool suppressions_read(suppression_list *rules, const struct option_list *paths, const char *folder,
                       struct error *error);
void suppressions_free(suppression_list *rules);

/* False unless the line is leak:PATTERN. */
bool suppressions_add_line(suppression_list *rules, const char *name, const char *line);

/* What hangs from a hidden block is hidden too. A profile with no inspection stays as it is. */
void profile_suppress(struct profile *profile, const suppression_list *rules);

/* Calls suppressions_read, then profile_suppress. With no profile, it only checks the files. */
bool profile_suppress_by_files(struct profile *profile, const struct option_list *paths,
                               const char *folder, struct error *error);
