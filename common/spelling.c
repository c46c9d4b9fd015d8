#include "common/spelling.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LONGEST_WORD = 48, SHORTEST_ABBREVIATION = 3 };

static uint8_t smaller(int a, int b)
{
    return (uint8_t)(a < b ? a : b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t rows[3][LONGEST_WORD + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_length; i++) {
        uint8_t *row = rows[i % 3];
        const uint8_t *above = rows[(i + 2) % 3];
        const uint8_t *two_above = rows[(i + 1) % 3];
        row[0] = (uint8_t)i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] =
                smaller(smaller(above[j], row[j - 1]) + 1, above[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void spelling_consider(struct spelling *spelling, const char *name)
{
    size_t length = strlen(name);
    if (length > LONGEST_WORD || spelling->length > LONGEST_WORD)
        return;
    size_t distance = edit_distance(spelling->word, spelling->length, name, length);
    bool is_part = spelling->length >= SHORTEST_ABBREVIATION &&
                   memmem(name, length, spelling->word, spelling->length);
    if (!is_part && distance * 3 > length)
        return;
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = name;
        spelling->distance = distance;
    }
}
