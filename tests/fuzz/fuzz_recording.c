/* The recording reader. Damage may yield figures past the limits of the other readers, so they are
 * free to refuse what it writes. */
#include <stdlib.h>

#include "analyzer/recording/read.h"
#include "tests/fuzz/exercise.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* A recording is mostly zeros, and all in it has a fixed place. So this changes a few bytes near
 * one that is in use, and shifts nothing. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    enum { WINDOW = 16, MOST_TRIES = 10000, CHANCE_OF_A_CUT = 100 };
    if (size < WINDOW)
        return LLVMFuzzerMutate(data, size, max_size);
    if (rand_r(&seed) % CHANCE_OF_A_CUT == 0)
        return (size_t)rand_r(&seed) % size;
    size_t at = 0;
    for (int tries = 0; tries < MOST_TRIES && (tries == 0 || !data[at]); tries++)
        at = (size_t)rand_r(&seed) % (size - WINDOW + 1);
    LLVMFuzzerMutate(data + at / 4 * 4, 4 + (size_t)rand_r(&seed) % (WINDOW - 3), WINDOW);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    struct recording *recording = recording_open(fuzz_file(data, size), &error);
    if (recording) {
        fuzz_exercise(recording_read(recording, READ_AS_IT_IS, NULL, &error));
        recording_close(recording);
    }
    return 0;
}
