/* One attach, from loading the library to leaving the process as it was. It is for a tracer. */
#pragma once

#include "analyzer/attach/inferior.h"
#include "attachment.h"
#include "common/run_plan.h"

struct session {
    struct inferior *inferior;
    const char *library_path;
    struct address_range library;
    long rss_kib, anonymous_kib; /* Before the attach. */

    uintptr_t variable, function; /* In the process; see include/attachment.h. */
};

#define SESSION_FIELD(session, name) ((session)->variable + offsetof(struct attachment, name))

/* Once this has succeeded, the process is being recorded. A failure leaves it unpatched. */
bool session_begin(struct session *session, const struct run_plan *plan, struct error *error);

/* It also ends one that a killed command has left. A process that has gone needs nothing. */
bool session_end(struct session *session, struct error *error);
