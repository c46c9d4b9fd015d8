#include "analyzer/base/path.h"

#include "analyzer/base/text_set.h"

uint64_t path_hash(uint64_t hash, const char *path, int name_count)
{
    size_t skips = 0;
    for (size_t end = path ? strlen(path) : 0; end > 0 && name_count > 0;) {
        const char *slash = memrchr(path, '/', end);
        const char *name = slash ? slash + 1 : path;
        size_t length = (size_t)(path + end - name);
        end = slash ? (size_t)(slash - path) : 0;
        if (length == 0 || (length == 1 && *name == '.'))
            continue;
        if (length == 2 && memcmp(name, "..", 2) == 0) {
            skips++;
        } else if (skips > 0) {
            skips--;
        } else {
            hash = bytes_hash(hash, name, length);
            name_count--;
        }
    }
    return hash;
}
