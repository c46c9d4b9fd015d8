#include "analyzer/commands/subject.h"

#include "analyzer/formats/files.h"
#include "analyzer/render/notices.h"

bool subject_open(struct subject *subject, const char *path, const struct selectors *selectors,
                  struct error *error)
{
    *subject = (struct subject){.path = path, .profile = profile_load(path, error)};
    if (!subject->profile)
        return false;
    profile_notices(subject->profile, path);
    subject->blame = blame_new(subject->profile, selectors);
    return true;
}

void subject_close(struct subject *subject)
{
    blame_free(subject->blame);
    profile_free(subject->profile);
    *subject = (struct subject){0};
}
