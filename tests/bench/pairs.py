"""Paired runs, and what can be said from them. A machine's speed drifts, so each run of a tool is
compared with the runs of its baseline just before and after it."""
import math
import random
import statistics
from typing import NamedTuple

from measure import Stopped

FEWEST_FOR_INTERVAL = 5  # The lowest and highest of five hold their median 94 times in 100.
RESAMPLINGS = 2000


class Estimate(NamedTuple):
    value: float
    low: float = None
    high: float = None

    def __format__(self, pattern):
        interval = "" if self.low is None else f" ({self.low:{pattern}}–{self.high:{pattern}})"
        return f"{self.value:{pattern}}{interval}"


def interleave(baselines, run, repeats, once=()):
    """Runs each tool between two runs of its baseline, and returns the figures by tool.

    Those are medians. `pairs` holds each run's own, with the mean of its two neighbours'.
    A tool that was stopped is not tried again, and `stopped` says why.
    """
    runs, pairs, stopped, latest = {}, {tool: [] for tool in baselines}, {}, None

    def attempt(tool):
        nonlocal latest
        if tool not in stopped:
            try:
                figures, latest = run(tool), tool
                runs.setdefault(tool, []).append(figures)
                return figures
            except Stopped as reason:
                stopped[tool], latest = str(reason), None
        return None

    for repeat in range(repeats):
        for tool, baseline in baselines.items():
            if tool in stopped or (repeat and tool in once):
                continue
            before = runs[baseline][-1] if latest == baseline else attempt(baseline)
            own = before and attempt(tool)
            after = own and attempt(baseline)
            if after:
                pairs[tool].append([own, {name: (before[name] + after[name]) / 2
                                          for name in before}])
    found = {tool: {"pairs": pairs.get(tool, []),
                    **{name: statistics.median(each[name] for each in all_runs)
                       for name in all_runs[0]}} for tool, all_runs in runs.items()}
    return {**found, **{tool: {"stopped": reason} for tool, reason in stopped.items()}}


def ratios(figures, name="seconds"):
    return [own[name] / baseline[name] for own, baseline in figures.get("pairs", [])
            if baseline.get(name)]


def median(values):
    """With the sign test's 95% interval, which assumes nothing about the noise's shape."""
    values, count = sorted(values), len(values)
    if count < FEWEST_FOR_INTERVAL:
        return Estimate(statistics.median(values)) if values else None
    cut = 0
    while sum(math.comb(count, below) for below in range(cut + 2)) <= 0.025 * 2 ** count:
        cut += 1
    return Estimate(statistics.median(values), values[cut], values[-1 - cut])


def mean_of_medians(lists):
    """The geometric mean over several programs, with a bootstrap's 95% interval."""
    def mean(each):
        return statistics.geometric_mean(map(statistics.median, each))

    lists = [values for values in lists if values]
    if not lists or min(map(len, lists)) < FEWEST_FOR_INTERVAL:
        return Estimate(mean(lists)) if lists else None
    draw = random.Random(0).choices
    cuts = statistics.quantiles((mean(draw(values, k=len(values)) for values in lists)
                                 for _ in range(RESAMPLINGS)), n=40)
    return Estimate(mean(lists), cuts[0], cuts[-1])
