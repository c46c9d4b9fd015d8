/* Requests that the allocator refused. */
#pragma once

#include "preload/os/basics.h"

/* Call it outside the hook. It works even after recording has stopped. */
void failure_note(uint64_t size, hook_frame frame);
