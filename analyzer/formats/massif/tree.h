/* Builds Massif's trees from the model: stacks inverted, trimmed by the settings, and pruned. */
#pragma once

#include "analyzer/formats/massif/massif.h"

/* Only reads the profile, which must outlive the builder. */
struct massif_tree_builder *massif_tree_builder_new(const struct profile *profile);
void massif_tree_builder_free(struct massif_tree_builder *builder);

/* Ask in ascending order. The tree is valid until the next call. */
struct massif_tree massif_tree_build(struct massif_tree_builder *builder, size_t snapshot);
