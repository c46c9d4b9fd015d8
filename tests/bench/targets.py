"""The speed and memory that massline aims for, as ratios within one run of the benchmark."""
import statistics

from workloads import LOOPS, REAL, TENFOLD

MB = 1e6
LINEAR = 11  # Ten times, and a tenth for noise.


def figure(results, workload, tool, name="seconds"):
    """None if it was not measured."""
    return results.get(workload, {}).get(tool, {}).get(name)


def _ratio(top, bottom):
    return None if top is None or not bottom else top / bottom


def slowdown(results, workload, tool, name="seconds"):
    return _ratio(figure(results, workload, tool, name), figure(results, workload, "native", name))


def _mean(values):
    values = list(values)
    return statistics.geometric_mean(values) if values and None not in values else None


def _row(what, value, limit, strict=False):
    met = value is not None and (value < limit if strict else value <= limit)
    return {"what": what, "value": value, "limit": limit, "strict": strict,
            "verdict": "not measured" if value is None else "pass" if met else "MISS"}


def _slowdown_rows(results):
    ran = [name for name in REAL if name in results]
    for what, name, limit in (("target's own time", "target_seconds", 1.30),
                              ("whole command", "seconds", 1.45)):
        yield _row(f"{what} over native, geometric mean of {len(ran)} of {len(REAL)} programs",
                   _mean(slowdown(results, program, "massline", name) for program in ran), limit)
    for loop in LOOPS:
        yield _row(f"{loop} over native", slowdown(results, loop, "massline"), 2.0)


def _heaptrack_rows(results):
    both = {name: (slowdown(results, name, "massline"), slowdown(results, name, "heaptrack"))
            for name in REAL}
    both = {name: pair for name, pair in both.items() if None not in pair}
    # A mean of the programs' own ratios would be ruled by any that is near zero.
    ours, theirs = (_mean(pair[side] for pair in both.values()) for side in (0, 1))
    yield _row(f"time added over heaptrack's, from the geometric means of {len(both)} programs",
               (ours - 1) / (theirs - 1) if both and theirs > 1 else None, 0.25)
    for name, (ours, theirs) in both.items():
        if theirs > 1.2:
            yield _row(f"time added over heaptrack's, {name}", (ours - 1) / (theirs - 1), 0.5)


def _over_peer(results, workload, peer, name="seconds"):
    return _ratio(*(figure(results, workload, tool, name) for tool in ("massline", peer)))


def _memory_rows(results):
    for name in REAL + LOOPS:
        native, ours = (figure(results, name, tool, "target_rss_bytes")
                        for tool in ("native", "massline"))
        if native and ours:
            yield _row(f"MB added to the target, {name}", (ours - native) / MB,
                       150 if name == "python" else native / MB / 3 + 8)


def _scaling_rows(results):
    for what, (small, large) in TENFOLD.items():
        def growth(name):
            return _ratio(*(figure(results, size, "massline", name) for size in (large, small)))

        fixed = what == "calls"
        yield _row(f"ten times the {what}: time", growth("seconds"), LINEAR)
        for whose, name in (("target", "target_rss_bytes"), ("largest process", "rss_bytes")):
            yield _row(f"ten times the {what}: memory of the {whose}", growth(name),
                       1.2 if fixed else LINEAR, strict=fixed)
        if fixed:
            yield _row(f"ten times the {what}: output", growth("output_bytes"), 2, strict=True)
        errors = [figure(results, size, "massline", "miscounted") for size in (small, large)]
        yield _row(f"ten times the {what}: allocations miscounted",
                   None if None in errors else sum(errors), 0)


def judge(results):
    """One row for each target."""
    return [
        *_slowdown_rows(results),
        *_heaptrack_rows(results),
        *(_row(f"/bin/true: time over {peer}'s", _over_peer(results, "true", peer), 1, strict=True)
          for peer in ("heaptrack", "massif")),
        *_memory_rows(results),
        *_scaling_rows(results),
        _row("report on python: time over heaptrack_print's",
             _over_peer(results, "report", "heaptrack"), 0.5),
        _row("report on python: memory over heaptrack_print's",
             _over_peer(results, "report", "heaptrack", "rss_bytes"), 1),
    ]
