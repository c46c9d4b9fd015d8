#include "preload/calls/method.h"
#include "preload/hooks/detours.h"
#include "preload/hooks/exec.h"
#include "preload/hooks/mappings.h"
#include "preload/hooks/native.h"
#include "preload/hooks/operators.h"
#include "preload/lifecycle/start.h"
#include "preload/system/loader.h"

void hooks_connect(bool is_recording)
{
    if (is_recording)
        method_choose();
    operators_resolve();
    if (!is_recording)
        return;
    detours_route();
    if (loader_has_attached_us())
        return;
    native_calls_rebind();
    exec_calls_rebind();
    break_calls_rebind();
}
