/* Functions of one name start as one group, which each trait in turn may split. */
#include "analyzer/compare/matching.h"

#include <string.h>

#include "analyzer/base/text_set.h"
#include "analyzer/blame/short_name.h"

/* Namesakes are told apart by their file's name and the four folders above it. */
enum { PATH_NAMES = 5, BOTH_SIDES = (1 << SIDES) - 1 };

struct member {
    const struct function *function;
    enum side side;
    struct match *match;

    uint32_t trait;  /* What the current split goes by; 0 when it is not known. */
    bool is_certain; /* The trait cannot have changed between the builds. */
};

struct matcher {
    ARRAY(struct member) members;
    size_t group_count;
    struct key_set keys;
    struct id_map file_names[SIDES];
};

char *matched_name(const struct blame *blame, uint32_t function, bool by_module)
{
    const char *module = blame->index.functions.items[function].module;
    if (!by_module)
        return xstrdup(blame->names[function]);
    return xasprintf("(unnamed code%s%s)", module ? " in " : "", module ? lbasename(module) : "");
}

static uint32_t build_key(struct key_set *keys, const struct module *module)
{
    return key_text(keys, key_text(keys, 0, module->build_id), lbasename(module->path));
}

/* The paths, by address, of the modules that the other profile has in the very same build. */
static struct id_map shared_builds(struct key_set *keys, const struct profile *own,
                                   const struct profile *other)
{
    struct id_map builds = {0};
    struct id_map paths = {0};
    for (size_t i = 0; i < other->modules.count; i++)
        if (other->modules.items[i].build_id)
            id_map_intern(&builds, build_key(keys, &other->modules.items[i]), 0);
    for (size_t i = 0; i < own->modules.count; i++)
        if (id_map_get(&builds, build_key(keys, &own->modules.items[i])) != NO_ID)
            id_map_intern(&paths, (uintptr_t)own->modules.items[i].path, 0);
    id_map_free(&builds);
    return paths;
}

static uint32_t number(struct id_map *numbers, uint64_t key)
{
    return id_map_intern(numbers, key, (uint32_t)numbers->count);
}

static uint32_t bare_key(struct key_set *keys, const struct function *function,
                         const char *bare_name)
{
    return key_path(keys, key_text(keys, 0, bare_name), function->file, 1);
}

/* Where an inlined function has only its bare name, one build may inline what the other did not. */
static void note_qualified_names(struct key_set *keys, struct id_map *qualified,
                                 struct id_map *names, const struct blame *blame)
{
    for (size_t i = 0; i < blame->index.functions.count; i++) {
        const char *colon = strrchr(blame->names[i], ':');
        if (colon)
            id_map_intern(qualified, bare_key(keys, &blame->index.functions.items[i], colon + 1),
                          number(names, key_text(keys, 0, blame->names[i])));
    }
}

static void group_by_name(struct matcher *matcher, const struct blame *const blames[SIDES],
                          struct match *matches[SIDES])
{
    struct key_set *keys = &matcher->keys;
    struct id_map names = {0};
    struct id_map qualified = {0};
    if (!profile_has_qualified_names(blames[SIDE_OLD]->profile))
        for (enum side side = 0; side < SIDES; side++)
            note_qualified_names(keys, &qualified, &names, blames[side]);
    for (enum side side = 0; side < SIDES; side++) {
        const struct blame *blame = blames[side];
        struct id_map shared = shared_builds(keys, blame->profile, blames[!side]->profile);
        matches[side] = xcalloc(blame->index.functions.count, sizeof **matches);
        for (uint32_t i = 0; i < blame->index.functions.count; i++) {
            const struct function *function = &blame->index.functions.items[i];
            struct match *match = &matches[side][i];
            bool same_build = blame->profile == blames[!side]->profile ||
                              id_map_get(&shared, (uintptr_t)function->module) != NO_ID;
            match->same_build = same_build;
            match->by_module = function->nameless && !same_build;
            char *name = matched_name(blame, i, match->by_module);
            match->id = strchr(function->name, '(')
                            ? NO_ID
                            : id_map_get(&qualified, bare_key(keys, function, name));
            if (match->id == NO_ID)
                match->id = number(&names, key_text(keys, 0, name));
            free(name);
            id_map_intern(&matcher->file_names[side], key_path(keys, 0, function->file, 1), 0);
            array_push(&matcher->members,
                       (struct member){.function = function, .side = side, .match = match});
        }
        id_map_free(&shared);
    }
    matcher->group_count = names.count;
    id_map_free(&names);
    id_map_free(&qualified);
}

struct group {
    bool lacks_trait;
    unsigned doubtful_sides; /* Those with a member that may have changed its trait. */
};

/* A value that both sides have makes a group. So does any other, unless each side has members left
 * over that may be the other's, moved or renamed: those stay together. */
static void split(struct matcher *matcher)
{
    size_t count = matcher->members.count;
    struct member *members = matcher->members.items;
    struct group *groups = xcalloc(matcher->group_count, sizeof *groups);
    uint32_t *parts = xcalloc(count, sizeof *parts);
    unsigned char *sides = xcalloc(count, 1); /* By part. */
    struct id_map numbers = {0};
    for (size_t i = 0; i < count; i++) {
        groups[members[i].match->id].lacks_trait |= !members[i].trait;
        parts[i] = number(&numbers, id_pair(members[i].match->id, members[i].trait));
        sides[parts[i]] |= 1U << members[i].side;
    }
    id_map_free(&numbers);
    for (size_t i = 0; i < count; i++)
        if (sides[parts[i]] != BOTH_SIDES && !members[i].is_certain)
            groups[members[i].match->id].doubtful_sides |= sides[parts[i]];
    for (size_t i = 0; i < count; i++) {
        uint32_t *id = &members[i].match->id;
        bool stays =
            groups[*id].lacks_trait || (sides[parts[i]] != BOTH_SIDES && !members[i].is_certain &&
                                        groups[*id].doubtful_sides == BOTH_SIDES);
        *id = number(&numbers, id_pair(*id, stays ? NO_ID : parts[i]));
    }
    matcher->group_count = numbers.count;
    id_map_free(&numbers);
    free(sides);
    free(parts);
    free(groups);
}

/* A public function may move to another file. A local one is another function there, unless its
 * file may just have been renamed. */
static void split_by_path(struct matcher *matcher, int name_count)
{
    for (size_t i = 0; i < matcher->members.count; i++) {
        struct member *member = &matcher->members.items[i];
        const char *file = member->function->file;
        member->trait = key_path(&matcher->keys, 0, file, name_count);
        member->is_certain =
            member->function->line &&
            (member->match->same_build ||
             (name_count == 1 && id_map_get(&matcher->file_names[!member->side],
                                            key_path(&matcher->keys, 0, file, 1)) != NO_ID));
    }
    split(matcher);
}

static void split_by_module(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->members.count; i++) {
        struct member *member = &matcher->members.items[i];
        const struct function *function = member->function;
        member->trait = function->file ? 0 : key_path(&matcher->keys, 0, function->module, 1);
        member->is_certain = false;
    }
    split(matcher);
}

/* Overloads. A local function has no parameters in its name where it was inlined. */
static void split_by_signature(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->members.count; i++) {
        struct member *member = &matcher->members.items[i];
        const struct function *function = member->function;
        char *stem = name_without_clone_suffix(function->name);
        stem[strcspn(stem, "@")] = '\0';
        member->trait =
            !function->line && strchr(stem, '(') ? key_text(&matcher->keys, 0, stem) : 0;
        member->is_certain = member->match->same_build;
        free(stem);
    }
    split(matcher);
}

static int compare_by_line(const void *left, const void *right)
{
    const struct member *a = left;
    const struct member *b = right;
    if (a->match->id != b->match->id)
        return a->match->id < b->match->id ? -1 : 1;
    if (a->side != b->side)
        return a->side < b->side ? -1 : 1;
    return (a->function->line > b->function->line) - (a->function->line < b->function->line);
}

/* Takes a group in the order of its lines. In another build these may have moved, so their order
 * stands for them, if each side has as many. */
static void rank_lines(struct member *members, size_t count)
{
    uint32_t ranks[SIDES] = {0};
    bool same_build = true;
    for (size_t i = 0; i < count; i++) {
        ranks[members[i].side] += i == 0 || compare_by_line(&members[i - 1], &members[i]) != 0;
        members[i].trait = ranks[members[i].side];
        same_build &= members[i].match->same_build;
    }
    bool comparable = ranks[SIDE_OLD] == ranks[SIDE_NEW] || !ranks[SIDE_OLD] || !ranks[SIDE_NEW];
    for (size_t i = 0; i < count; i++) {
        members[i].is_certain = true;
        if (same_build || !members[i].function->line)
            members[i].trait = members[i].function->line;
        else if (!comparable)
            members[i].trait = 0;
    }
}

static void split_by_line(struct matcher *matcher)
{
    struct member *members = matcher->members.items;
    size_t count = matcher->members.count;
    if (!members)
        return;
    qsort(members, count, sizeof *members, compare_by_line);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && members[end].match->id == members[start].match->id)
            end++;
        rank_lines(members + start, end - start);
    }
    split(matcher);
}

void match_functions(const struct blame *const blames[SIDES], struct match *matches[SIDES])
{
    struct matcher matcher = {0};
    group_by_name(&matcher, blames, matches);
    for (int name_count = 1; name_count <= PATH_NAMES; name_count++)
        split_by_path(&matcher, name_count);
    split_by_module(&matcher);
    split_by_signature(&matcher);
    split_by_line(&matcher);
    array_free(&matcher.members);
    key_set_free(&matcher.keys);
    for (enum side side = 0; side < SIDES; side++)
        id_map_free(&matcher.file_names[side]);
}
