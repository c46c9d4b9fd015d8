/* A small read-only HTTP server, on libmicrohttpd. It refuses what is slow, huge, too much or meant
 * for another host, and answers the rest one request at a time. */
#pragma once

#include <stdio.h>

#include "analyzer/base/error.h"
#include "common/options.h"

#define HTTP_PLAIN_TEXT "text/plain; charset=utf-8"

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_CONTENT_TOO_LARGE = 413,
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
};

struct http_request {
    const char *path;
    struct MHD_Connection *connection;
    FILE *body;               /* For the answer, as is the next. */
    const char *content_type; /* Plain text, unless the handler changes it. */
};

/* The value of a parameter of the query; NULL if it has none. */
const char *http_parameter(const struct http_request *request, const char *name);

struct http_setup {
    const char *listen;                      /* "HOST:PORT"; with no host, loopback. */
    const struct option_list *allowed_hosts; /* Names besides the server's own. */
    /* These two run in turn, never at once. */
    enum http_status (*answer)(struct http_request *request, void *context);
    bool (*tick)(void *context); /* About once a second. False ends the server. */
    void *context;
};

/* False unless the text has the form of `listen`. */
bool http_check_address(const char *text, struct error *error);

/* Says on stderr where it listens, and serves until SIGINT or SIGTERM. */
bool http_serve(const struct http_setup *setup, struct error *error);
