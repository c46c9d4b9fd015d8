#include "tests/fuzz/exercise.h"

#include <sys/mman.h>
#include <unistd.h>

#include "analyzer/formats/files.h"
#include "analyzer/formats/json/json.h"
#include "analyzer/formats/massif/massif.h"
#include "analyzer/render/massif_print.h"

const char *fuzz_file(const void *data, size_t size)
{
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) {
        descriptor = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) != (ssize_t)size)
        abort();
    return path;
}

static bool loads_again(const struct profile *profile,
                        void (*write_format)(const struct profile *, FILE *))
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    write_format(profile, stream);
    fclose(stream);
    struct error error;
    struct profile *again = profile_load(fuzz_file(text, size), &error);
    bool loaded = again != NULL;
    if (!loaded)
        error_print(&error);
    profile_free(again);
    free(text);
    return loaded;
}

bool fuzz_exercise(struct profile *profile)
{
    if (!profile)
        return true;
    char *arguments[] = {NULL};
    massif_print(profile, &(struct massif_print_options){1, 72, 20, arguments}, stdout);
    bool json_loads = loads_again(profile, json_write);
    bool massif_loads = loads_again(profile, massif_write);
    profile_free(profile);
    return json_loads && massif_loads;
}
