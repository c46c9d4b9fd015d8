#include "preload/calls/method.h"
#include "preload/children/exec.h"
#include "preload/hooks/native.h"
#include "preload/hooks/operators.h"
#include "preload/loader/modules.h"
#include "preload/mappings/hooks.h"
#include "preload/patch/detours.h"
#include "preload/process/start.h"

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
