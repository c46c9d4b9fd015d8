"""Growth is judged by the clock too. The times are set by hand, so no test depends on timing."""
import pytest

from harness.views import as_json, report


def massif_file(rising_ms, flat_ms, ends_empty):
    """A heap that gains 1 MB forty times, and then rests."""
    points = [(rising_ms * step // 40, step * 10 ** 6) for step in range(41)]
    points.append((rising_ms + flat_ms, 0 if ends_empty else points[-1][1]))
    return "desc: (none)\ncmd: app\ntime_unit: ms\n" + "".join(
        f"snapshot={number}\ntime={time}\nmem_heap_B={size}\nmem_heap_extra_B=0\nmem_stacks_B=0\n"
        f"heap_tree=detailed\nn1: {size} (heap allocation functions)\n"
        f" n0: {size} 0x1: load (a.c:1)\n"
        for number, (time, size) in enumerate(points))


@pytest.mark.parametrize("ends_empty", [False, True])
@pytest.mark.parametrize("rising_ms, flat_ms, rate", [
    (1000, 0, 40e6), (1000, 500, 40e6), (1000, 1500, 0), (200, 600, 0), (40, 5000, 0),
    (40, 200, 0), (40, 70, None)])
def test_a_rise_counts_only_if_it_lasts(rising_ms, flat_ms, rate, ends_empty, tmp_path):
    path = tmp_path / "massif.out"
    path.write_text(massif_file(rising_ms, flat_ms, ends_empty))
    growth = as_json("report", path)["metrics"].get("growth")
    assert (growth and growth["total"]) == pytest.approx(rate, rel=0.05)
    assert ("of steady rise" in report(path)) == bool(rate)
