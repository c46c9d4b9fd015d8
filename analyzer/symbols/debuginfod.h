/* Debug files from the servers in DEBUGINFOD_URLS. The client library is loaded on first use: it
 * brings curl and TLS along, which would slow the start of every command. */
#pragma once

#include "analyzer/base/error.h"

/* False if there is no client library, or no server to ask. */
bool debuginfod_available(struct error *error);

/* Returns the path of the cached download, which the caller frees; or NULL. */
char *debuginfod_fetch(const char *build_id);
