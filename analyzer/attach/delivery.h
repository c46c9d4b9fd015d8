/* Gets the library and the recording's file to a process that may see none of our files. */
#pragma once

#include "analyzer/attach/remote_call.h"
#include "analyzer/attach/session.h"

/* Both fill in where the library lies. The second is for one that is loaded already. */
bool deliver_library(struct session *session, struct loan *loan, struct error *error);
bool find_library(struct session *session, struct error *error);

/* Does nothing if the process can create the file itself. */
bool deliver_recording(struct session *session, struct loan *loan, const struct run_plan *plan,
                       struct error *error);
