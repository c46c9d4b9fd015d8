/* Seeded random profiles, with recursion, inlining, regions, wrappers and awkward names. */
#pragma once

#include "analyzer/model/profile.h"

struct profile *random_profile(unsigned seed);
