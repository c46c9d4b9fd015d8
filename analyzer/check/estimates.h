/* An estimate passes or fails only when its whole margin lies on one side of the limit. */
#pragma once

#include "analyzer/analysis/weights.h"
#include "analyzer/check/subject.h"
#include "analyzer/compare/matching.h"

enum verdict_kind { VERDICT_PASS, VERDICT_FAIL, VERDICT_OPEN };

/* `limit_margin` is UNMEASURED for an exact limit. An open verdict leaves a note of what would
 * decide it. */
enum verdict_kind weigh_against_limit(struct checked *checked, const struct subject subjects[SIDES],
                                      const struct weights *weights, int64_t limit,
                                      int64_t limit_margin);
