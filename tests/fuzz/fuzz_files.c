/* The Massif and JSON readers, which share their way in. Each is fuzzed from its own seeds. */
#include "analyzer/formats/files.h"
#include "tests/fuzz/exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    fuzz_exercise(profile_load(fuzz_file(data, size), &error));
    return 0;
}
