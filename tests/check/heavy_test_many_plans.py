"""Over many generated programs, ranges hold the truth as often as they claim, and are tight.

SEEDS=FIRST:END chooses the plans, and pytest's -s shows the table.
"""
import collections
import os

import pytest

import plans


@pytest.mark.parametrize("findings, seeds", [(plans.findings, "100:220"),
                                             (plans.findings_of_a_job, "100:120")])
def test_ranges_are_true_and_tight(findings, seeds):
    kinds, failures = collections.defaultdict(list), []
    for seed in range(*map(int, os.environ.get("SEEDS", seeds).split(":"))):
        try:
            for finding in findings(seed):
                kinds[finding.kind, finding.is_estimate].append(finding)
        except AssertionError as error:
            failures.append(f"seed {seed}: {error}")
    print(f"\n{'':46} figures  missed  open at 5%")
    for (kind, is_estimate), found in sorted(kinds.items()):
        missed = sum(not one.is_covered() for one in found)
        sizeable = [one for one in found if one.truth > 0]
        undecided = sum(one.open_verdicts() for one in sizeable) / max(1, 2 * len(sizeable))
        print(f"{kind:36} {'sampled' if is_estimate else 'exact':9} {len(found):7} {missed:7} "
              f"{undecided:11.1%}")
        # Five standard deviations above the one in twenty that may be missed.
        if missed > len(found) / 20 + 5 * (len(found) / 20) ** 0.5 + 1:
            failures.append(f"{kind}: {missed} of {len(found)} ranges miss the truth")
        if not is_estimate and kind in ("max-peak", "max-live", "max-allocations") and undecided:
            failures.append(f"{kind}: an exact figure left a verdict open")
    assert not failures, "\n".join(failures)
