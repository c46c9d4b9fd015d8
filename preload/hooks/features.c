/* The list of the library's features; see process/feature.h. */
#include "preload/calls/native.h"
#include "preload/calls/operators.h"
#include "preload/calls/pipeline.h"
#include "preload/loader/modules.h"
#include "preload/patch/detours.h"
#include "preload/process/feature.h"
#include "preload/process/start.h"

extern INTERNAL const struct feature children_feature, lsan_feature, clearing_feature,
    mappings_feature, patch_feature, pools_feature, python_feature, regions_feature,
    sandbox_feature;

const struct feature *const features[] = {
    &regions_feature, &children_feature, &clearing_feature, &mappings_feature, &pools_feature,
    &python_feature,  &patch_feature,    &sandbox_feature,  &lsan_feature,     NULL};

void hooks_connect(bool is_recording)
{
    if (is_recording) {
        pipeline_start();
        FEATURES_ANNOUNCE(start, ());
    }
    operators_resolve();
    if (!is_recording)
        return;
    detours_route();
    if (!loader_has_attached_us())
        native_calls_rebind();
}
