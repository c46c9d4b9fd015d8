/* `top` on a terminal. */
#pragma once

#include "analyzer/top/frame.h"

/* Shows a watch that has had its first reading, until the user quits or the target ends. The
 * terminal is restored in any case. */
bool top_screen_run(struct watch *watch, struct top_view *view, struct error *error);
