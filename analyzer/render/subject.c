#include "analyzer/render/subject.h"

#include "analyzer/base/text_set.h"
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
    blame_tell_matches(subject->blame);
    return true;
}

/* Counts the names that the user would see. */
static size_t count_names(const struct blame *blame)
{
    struct key_set names = {0};
    for (uint32_t call_site = 0; call_site < blame->call_site_count; call_site++)
        if (!blame->call_sites[call_site].folded)
            key_text(&names, 0, blame_function_name(blame, call_site));
    size_t count = names.parts.count;
    key_set_free(&names);
    return count;
}

void subjects_spell_alike(struct subject subjects[2])
{
    if (!subjects[0].profile || !subjects[1].profile)
        return;
    const struct subject *bare = &subjects[profile_has_qualified_names(subjects[0].profile)];
    if (profile_has_qualified_names(bare->profile))
        return;
    bool merges = false;
    for (struct subject *subject = subjects; subject < subjects + 2; subject++) {
        const struct selectors *selectors = subject->blame->selectors;
        size_t count = count_names(subject->blame);
        if (!profile_forget_qualified_names(subject->profile))
            continue;
        blame_free(subject->blame);
        subject->blame = blame_new(subject->profile, selectors);
        merges |= count_names(subject->blame) < count;
    }
    if (merges)
        notice("%s has no qualified names, so inlined functions of one bare name count as one%s",
               bare->path, bare->profile->massif_source ? "" : "; 'massline symbolize' adds them");
}

void subject_close(struct subject *subject)
{
    blame_free(subject->blame);
    profile_free(subject->profile);
    *subject = (struct subject){0};
}
