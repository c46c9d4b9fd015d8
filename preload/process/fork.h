/* A child's recording. It is put off until the child needs one, since most only exec. */
#pragma once

/* Registers the handlers for fork. */
void fork_prepare(void);

/* For a new child, however it was made. */
void fork_notice_child(void);

/* Starts the child's recording, if the state is OWNER_FORKED and no hook is under way. */
void fork_catch_up(void);
