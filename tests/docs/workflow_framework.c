/* Usage: workflow_framework PLUGIN...
 * Only the configuring is profiled, in which plug-in N takes N * 1000 bytes. */
#include <dlfcn.h>
#include <massline.h>
#include <stdlib.h>

enum { MOST_PLUGINS = 256 };

static void *volatile start_up_tables;

int main(int argc, char **argv)
{
    if (argc > MOST_PLUGINS)
        return 2;
    start_up_tables = malloc(100000000);
    void (*configure[MOST_PLUGINS])(size_t);
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        if (!plugin)
            return 1;
        *(void **)&configure[i] = dlsym(plugin, "plugin_configure");
    }
    massline_start();
    for (int i = 1; i < argc; i++)
        configure[i]((size_t)i * 1000);
    massline_stop();
    free(start_up_tables);
    start_up_tables = malloc(200000000);
    return 0;
}
