/* The labels of Massif's tree nodes, to and from the frames of the model. */
#pragma once

#include "analyzer/model/profile.h"

struct massif_label {
    enum frame_kind kind;
    uint64_t address;         /* 0 when there is none. */
    struct location location; /* For a region or note, holds its text. */
    const char *object;       /* The module's path, which only labels without a line give. */
};

/* Takes any text. The strings of the result belong to the profile. A threshold line becomes a
 * note, the same one whatever its count of places, and sets settings.threshold_percent. */
struct massif_label massif_label_parse(struct profile *profile, const char *text);

/* The frame's run-time address; 0 for a region or note. */
uint64_t massif_address(const struct profile *profile, const struct frame *frame);

/* How many nodes stand for the frame: one, and one more for each inlined call. */
uint32_t massif_label_count(const struct profile *profile, const struct frame *frame);

/* Returns the label of one of those nodes, with its leading space. The caller frees it. */
char *massif_label_format(const struct profile *profile, const struct frame *frame, uint32_t index);

/* True for the C library's functions that call main. */
bool massif_is_below_main(const char *function);

/* Replaces line ends, for which the format has no escape, by spaces. */
void massif_make_one_line(char *text);

/* What a Massif file has no place for, yet `check` must know: whether the run was recorded whole,
 * how it ended, how many snapshots follow, and whether a larger process has files of its own.
 *
 * massif-visualizer refuses any further line, so this ends the "desc:" line, as a '#' and one JSON
 * object. ms_print takes that for a comment. */

/* NULL for a whole profile that never had one, so that a stored file stays as it was. The caller
 * frees it. */
char *massif_trailer_new(const struct profile *profile, size_t snapshot_count);

/* Returns where the mark starts in a description, or NULL. */
char *massif_trailer_find(char *description);

/* Puts what it says in the profile. False if it is damaged. */
bool massif_trailer_read(const char *mark, struct profile *profile, int64_t *snapshot_count);
