"""What follows from the results, which are figures by workload and tool. None is not measured."""
import statistics

from workloads import HEAVY

MB = 1e6


def figure(results, workload, tool, name="seconds"):
    return results.get(workload, {}).get(tool, {}).get(name)


def ratio(top, bottom):
    return None if top is None or not bottom else top / bottom


def slowdown(results, workload, tool, name="seconds", over="native"):
    return ratio(figure(results, workload, tool, name), figure(results, workload, over, name))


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
