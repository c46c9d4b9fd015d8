#include "analyzer/symbols/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static void *client_library(void)
{
    return dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL);
}

bool debuginfod_available(struct error *error)
{
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls) {
        error_set(error, "--debuginfod has no server to ask: DEBUGINFOD_URLS is not set");
        error->hint = "set it to the address of your distribution's or your own debuginfod server";
        return false;
    }
    if (!client_library()) {
        error_set(error, "--debuginfod needs its client library: %s", dlerror());
        error->hint = "install the package libdebuginfod1";
        return false;
    }
    return true;
}

char *debuginfod_fetch(const char *build_id)
{
    void *library = client_library();
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*end)(void *client) = dlsym(library, "debuginfod_end");
    /* A length of 0 says that the ID is in hex. */
    int (*find)(void *client, const char *id, int length, char **path) =
        dlsym(library, "debuginfod_find_debuginfo");
    void *client = begin && end && find ? begin() : NULL;
    if (!client)
        return NULL;
    char *path = NULL;
    int descriptor = find(client, build_id, 0, &path);
    end(client);
    if (descriptor < 0)
        return NULL;
    close(descriptor);
    return path;
}
