"""The speed and memory that massline aims for, as ratios within one run of the benchmark."""
from figures import (MB, added, added_mb, figure, finishing_over_earlier, growth, heavy_slowdowns,
                     mean, ratio, report_over_earlier, slowdown, start_over_earlier)
from workloads import HEAVY, LOOPS, REAL, TENFOLD

LINEAR = 11  # Ten times, and a tenth for noise.
LEVEL = 1.2
ADDED_MB = {"python": 70, "sharing-256": 40, "large-1M": 16, "large-10M": 16, "medium-100k": 16}


def _row(what, value, limit):
    return {"what": what, "value": value, "limit": limit,
            "verdict": "not measured" if value is None else "met" if value <= limit else "missed"}


def _worst(what, values, limit):
    values = {name: value for name, value in values.items() if value is not None}
    name = max(values, key=values.get, default=None)
    return _row(f"{what}, worst of {len(values)} ({name})", values.get(name), limit)


def _exact_rows(results):
    ours, theirs = (heavy_slowdowns(results, tool) for tool in ("massline", "heaptrack"))
    yield _row(f"Time over native, mean of {len(ours)} of the {len(HEAVY)} heavy programs",
               mean(ours.values()), 1.25)
    yield _worst("Time over native", ours, 1.5)
    # A mean of the programs' own ratios would be ruled by any that is near zero.
    both = ours.keys() & theirs.keys()
    extra = [mean(side[name] for name in both) - 1 if both else None for side in (ours, theirs)]
    yield _row(f"Time added over heaptrack's, from the means of {len(both)}", ratio(*extra), 0.1)
    yield _row("Instructions added to a pair in loop1",
               added(results, "pair", "massline", "instructions"), 180)
    for loop in LOOPS:
        yield _row(f"{loop} over native", slowdown(results, loop, "massline"), 1.7)
    yield _row("sharing-256 over native", slowdown(results, "sharing-256", "massline"), 2.5)
    for what, estimate, limit in (("Finishing python's profile", finishing_over_earlier, 1 / 4),
                                  ("`report` on it", report_over_earlier, 1 / 3),
                                  ("Time added to /bin/true", start_over_earlier, 1 / 2)):
        found = estimate(results)
        yield _row(f"{what}, over the earlier build's", found and found.value, limit)


def _memory_rows(results):
    for name, limit in ADDED_MB.items():
        yield _row(f"MB added to {name}", added_mb(results, name, "massline"), limit)
    for name in TENFOLD["live blocks"]:
        yield _row(f"Memory added over the heap's, {name}",
                   ratio(added(results, name, "massline"),
                         figure(results, name, "native", "target_rss_bytes")), 1 / 8)


def _sampling_rows(results):
    def over_allowance(name):
        heap = figure(results, name, "sampled", "peak_bytes")
        return None if heap is None else ratio(added(results, name, "sampled"), 4 * MB + heap / 100)

    yield _row("Sampled: time over native, mean of the heavy programs",
               mean(heavy_slowdowns(results, "sampled").values()), 1.04)
    yield _row("Sampled: instructions added to a pair in loop1",
               added(results, "pair", "sampled", "instructions"), 30)
    for loop in LOOPS:
        yield _row(f"Sampled: {loop} over native", slowdown(results, loop, "sampled"), 1.3)
    yield _worst("Sampled: memory added over 4 MB + 1% of the heap",
                 {name: over_allowance(name) for name in REAL + LOOPS}, 1)


def _scaling_rows(results):
    def growths(name, kinds):
        return {what: growth(results, TENFOLD[what], name) for what in kinds}

    yield _worst("Ten times the size: time", growths("seconds", TENFOLD), LINEAR)
    for whose, name in (("target", "target_rss_bytes"), ("largest process", "rss_bytes")):
        yield _worst(f"Ten times the size: memory of the {whose}", growths(name, TENFOLD), LINEAR)
        yield _row(f"Ten times the calls: memory of the {whose}",
                   growth(results, TENFOLD["calls"], name), LEVEL)
    yield _row("Ten times the calls: output", growth(results, TENFOLD["calls"], "output_bytes"), 2)
    small, large = (added_mb(results, name, "massline")
                    for name in TENFOLD["calls for 400 large blocks"])
    yield _row("Ten times the calls for large blocks: further MB added",
               None if None in (small, large) else large - small, 2)


def judge(results):
    """One row for each target."""
    return [
        *_exact_rows(results),
        *_memory_rows(results),
        *_sampling_rows(results),
        *_scaling_rows(results),
        *(_row(f"/bin/true: time over {peer}'s", slowdown(results, "true", "massline", over=peer),
               1) for peer in ("heaptrack", "massif")),
        *(_row(f"`report` on python: {what} over `heaptrack_print`'s",
               slowdown(results, "report", "massline", name, over="heaptrack"), limit)
          for what, name, limit in (("time", "seconds", 0.5), ("memory", "rss_bytes", 1))),
    ]
