"""On generated programs under random options, the truth lies in every range that `check` gives."""
import pytest

import plans


@pytest.mark.parametrize("seed", range(36))
def test_the_truth_is_in_every_range(seed):
    assert plans.findings(seed)


@pytest.mark.parametrize("seed", range(6))
def test_the_truth_is_in_the_ranges_of_a_whole_run(seed):
    assert plans.findings_of_a_job(seed)
