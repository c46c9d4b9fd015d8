#include "analyzer/model/profile.h"

static uint32_t number_of(struct profile *profile, const struct type *type, size_t fresh)
{
    /* Equal texts of a profile have one address, and no address uses the top byte. */
    return id_map_intern(&profile->type_numbers, (uintptr_t)type->name ^ (uint64_t)type->kind << 56,
                         (uint32_t)fresh);
}

uint32_t profile_add_type(struct profile *profile, struct type type)
{
    /* Those that were read from a file are not in the map yet. */
    for (size_t i = profile->type_numbers.count; i < profile->types.count; i++)
        number_of(profile, &profile->types.items[i], i + 1);
    type.name = profile_text(profile, type.name);
    uint32_t number = number_of(profile, &type, profile->types.count + 1);
    if (number > profile->types.count)
        array_push(&profile->types, type);
    else if (profile->types.items[number - 1].element_bytes != type.element_bytes)
        profile->types.items[number - 1].element_bytes = UNMEASURED;
    return number;
}

const struct type *site_type(const struct profile *profile, const struct site *site)
{
    return site->type ? &profile->types.items[site->type - 1] : NULL;
}
