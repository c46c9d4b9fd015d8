/* A slow leak. This serves requests, one in ten of which is malformed, and the error path of
 * handle_request forgets its copy of the line. With --fixed it remembers. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REQUESTS = 20000, ROUTES = 1 << 18 };

static int *load_routes(void)
{
    int *routes = calloc(ROUTES, sizeof *routes);
    if (!routes)
        abort();
    for (int i = 0; i < ROUTES; i++)
        routes[i] = i % 7;
    return routes;
}

/* Returns the backend that serves the request, or -1. */
static int handle_request(const int *routes, const char *line, bool fixed)
{
    char *copy = strdup(line);
    const char *method = strtok(copy, " ");
    if (strcmp(method, "GET") != 0) {
        if (fixed)
            free(copy);
        return -1;
    }
    int backend = routes[strtol(strtok(NULL, "/ "), NULL, 10) % ROUTES];
    free(copy);
    return backend;
}

static int serve(const int *routes, bool fixed)
{
    int refused = 0;
    for (int i = 0; i < REQUESTS; i++) {
        char line[256];
        snprintf(line, sizeof line, "%s /%06d token=%0200d", i % 10 ? "GET" : "GTE", i, i);
        refused += handle_request(routes, line, fixed) < 0;
        if (i % 100 == 0)
            usleep(2000); /* As if waiting for clients. */
    }
    return refused;
}

int main(int argc, char **argv)
{
    int *routes = load_routes();
    int refused = serve(routes, argc > 1 && strcmp(argv[1], "--fixed") == 0);
    free(routes);
    printf("%d requests, %d refused\n", REQUESTS, refused);
    return 0;
}
