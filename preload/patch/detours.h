/* The hooks of patched functions. */
#pragma once

/* Points every laid patch at its hook. */
void detours_route(void);
