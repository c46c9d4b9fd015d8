"""What follows from the results, which are figures by workload and tool. None is not measured."""
import statistics

import pairs
from tools import EARLIER, baseline
from workloads import HEAVY

MB = 1e6


def figure(results, workload, tool, name="seconds"):
    return results.get(workload, {}).get(tool, {}).get(name)


def ratio(top, bottom):
    return None if top is None or not bottom else top / bottom


def paired_ratios(results, workload, tool, name="seconds"):
    return pairs.ratios(results.get(workload, {}).get(tool, {}), name)


def slowdown(results, workload, tool, name="seconds", over="native"):
    paired = over == baseline(tool) and pairs.median(paired_ratios(results, workload, tool, name))
    return paired.value if paired else ratio(*(figure(results, workload, side, name)
                                               for side in (tool, over)))


def over_earlier(results, workload, earlier, value):
    """This build's `value` of a pair over the earlier build's, round by round."""
    ours, theirs = ([value(*pair) for pair in figure(results, workload, side, "pairs") or []]
                    for side in (EARLIER[earlier], earlier))
    return pairs.median([new / old for new, old in zip(ours, theirs) if old > 0])


def finishing_over_earlier(results):
    return over_earlier(results, "python", "earlier", lambda own, _: own["finish_seconds"])


def start_over_earlier(results):
    return over_earlier(results, "true", "earlier",
                        lambda own, native: own["seconds"] - native["seconds"])


def report_over_earlier(results):
    return pairs.median([1 / each for each in paired_ratios(results, "report", "earlier")])


def added(results, workload, tool, name="target_rss_bytes", over="native"):
    ours, base = (figure(results, workload, side, name) for side in (tool, over))
    return None if ours is None or base is None else ours - base


def added_mb(results, workload, tool, over="native"):
    return ratio(added(results, workload, tool, over=over), MB)


def growth(results, sizes, name):
    return ratio(*(figure(results, size, "massline", name) for size in reversed(sizes)))


def heavy_slowdowns(results, tool, over="native", name="seconds"):
    """By program, of those that the tool ran to the end."""
    ratios = {program: slowdown(results, program, tool, name, over) for program in HEAVY}
    return {program: value for program, value in ratios.items() if value}


def mean(values):
    values = list(values)
    return statistics.geometric_mean(values) if values else None
