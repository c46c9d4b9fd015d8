/* Gets the library and the recording's file to a process that may see none of our files. */
#pragma once

#include "analyzer/attach/remote_call.h"
#include "analyzer/attach/session.h"

/* Both fill in where the library lies. The second is for one that is loaded already. */
bool inject_library(struct session *session, struct remote_caller *caller, struct error *error);
bool find_library(struct session *session, struct error *error);

/* Does nothing if the process can create the file itself. */
bool inject_recording(struct session *session, struct remote_caller *caller,
                      const struct run_plan *plan, struct error *error);
