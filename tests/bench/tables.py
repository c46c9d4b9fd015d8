"""The results as Markdown tables. A table or column with nothing measured is left out."""
import pairs
from figures import (MB, added, added_mb, figure, finishing_over_earlier, growth, over_earlier,
                     paired_ratios, ratio, report_over_earlier, slowdown, start_over_earlier)
from tools import ALL, EARLIER, OURS, SAMPLERS, baseline
from workloads import HEAVY, LOOPS, REAL, SCALING, SERVERS, TENFOLD

TIMED = REAL + LOOPS + ["true"]


def _cell(pattern, value):
    return "" if value is None else pattern.format(value)


def _table(title, header, rows):
    rows = [row for row in rows if any(row[1:])]
    columns = [index for index in range(len(header)) if any(row[index] for row in rows)]
    lines = ["| " + " | ".join(row[index] for index in columns) + " |" for row in [header, *rows]]
    lines.insert(1, "|---|" + "--:|" * (len(columns) - 1))
    return f"### {title}\n\n" + "\n".join(lines) + "\n\n" if rows else ""


def _stopped(results, name, tool):
    return figure(results, name, tool, "stopped") or ""


def _comparisons(tools):
    """A column's heading, its tool, and what that is compared with."""
    return [(f"{tool} over {SAMPLERS[tool]}" if tool in SAMPLERS else tool, tool, baseline(tool))
            for tool in tools]


def _ratio_cell(results, name, tool, key="seconds"):
    return (_cell("{:.2f}", pairs.median(paired_ratios(results, name, tool, key)))
            or _stopped(results, name, tool))


def _times(results):
    columns = _comparisons(ALL)

    def row(name):
        count, seconds = (figure(results, name, "massline", "allocations"),
                          figure(results, name, "native"))
        return [name, _cell("{:.3g} s", seconds),
                _cell("{:.1f}", ratio(ratio(count, seconds), 1e6)),
                *(_ratio_cell(results, name, tool) for _, tool, _ in columns)]

    def summary(label, combine):
        def cell(tool):
            lists = list(filter(None, (paired_ratios(results, name, tool) for name in HEAVY)))
            fewer = f", of {len(lists)}" if len(lists) < len(HEAVY) else ""
            return f"**{combine(lists):.2f}**{fewer}" if lists else ""
        return [label, "", "", *(cell(tool) for _, tool, _ in columns)]

    def worst(lists):
        return max(map(pairs.median, lists), key=lambda estimate: estimate.value)

    return _table("Time of the whole command, as a multiple",
                  ["Program", "Native", "Million allocations a second", *(c[0] for c in columns)],
                  [*map(row, TIMED + SCALING),
                   summary("Heavy programs: geometric mean", pairs.mean_of_medians),
                   summary("Heavy programs: worst", worst)])


def _servers(results):
    columns = _comparisons(ALL)
    return _table("A server under load, as a multiple", ["", "Native", *(c[0] for c in columns)], [
        [f"{name}: {label}", _cell(pattern, ratio(figure(results, name, "native", key), unit)),
         *(_ratio_cell(results, name, tool, key) for _, tool, _ in columns)]
        for name in SERVERS for label, key, pattern, unit in (
            ("throughput", "requests_per_second", "{:,.0f} a second", 1),
            ("99th percentile", "p99_seconds", "{:.2f} ms", 1e-3))])


def _earlier(results):
    def slower(own, native):
        return own["seconds"] / native["seconds"]

    return _table("This build's time over the earlier one's", ["What", *EARLIER.values()], [
        *([name, *(_cell("{:.2f}", over_earlier(results, name, tool, slower)) for tool in EARLIER)]
          for name in REAL + LOOPS + SCALING),
        *([label, _cell("{:.2f}", estimate(results)), ""] for label, estimate in (
            ("Finishing python's profile", finishing_over_earlier),
            ("`report` on it", report_over_earlier),
            ("Added to /bin/true", start_over_earlier)))])


def _memory(results):
    columns = _comparisons([*OURS, *EARLIER, "heaptrack", *SAMPLERS])
    return _table("MB added to the target's RSS", ["Program", "Native", *(c[0] for c in columns)], [
        [name, _cell("{:.0f}", ratio(figure(results, name, "native", "target_rss_bytes"), MB)),
         *(_cell("{:.1f}", added_mb(results, name, tool, over)) for _, tool, over in columns)]
        for name in TIMED])


def _costs(results, tool):
    header = ["Program", "Target alone", "Library's samples over the program's", "Other processes'",
              "Finishing", "Written"]
    return _table(f"Where the time goes: {tool}", header, [
        [name, _cell("{:.2f}×", slowdown(results, name, tool, "target_seconds")),
         *(_cell("{:.0%}", figure(results, name, tool, key))
           for key in ("library_share", "finishing_share")),
         _cell("{:.3f} s", figure(results, name, tool, "finish_seconds")),
         _cell("{:.1f} MB", ratio(figure(results, name, tool, "output_bytes"), MB))]
        for name in TIMED])


def _instructions(results):
    def largest(tool, over):
        ours, base = (figure(results, "pair", side, "by_function") or {} for side in (tool, over))
        extra = sorted(((count - base.get(name, 0), name) for name, count in ours.items()))
        return ", ".join(f"`{name}` {count:.0f}" for count, name in extra[:-6:-1] if count >= 1)

    def row(label, tool, over):
        return [label, _cell("{:.0f}", added(results, "pair", tool, "instructions", over))
                or _stopped(results, "pair", tool), largest(tool, over)]

    return _table("Instructions added to a `malloc` and `free` pair in loop1",
                  ["Tool", "Added", "Most of them in"],
                  [row(*column) for column in _comparisons([*OURS, *EARLIER, *SAMPLERS])])


def _growth(results):
    def row(what, sizes):
        errors = [figure(results, size, "massline", "miscounted") for size in sizes]
        return [what, _cell("{:.1f}×", growth(results, sizes, "seconds")),
                *(_cell("{:.1f}", added_mb(results, size, "massline"))
                  or _stopped(results, size, "massline") for size in sizes),
                _cell("{:.1f}×", growth(results, sizes, "rss_bytes")),
                "" if None in errors else str(sum(errors))]

    return _table("Growth", ["Ten times the", "Time", "MB added before", "MB added after",
                             "Largest process", "Calls miscounted"],
                  [row(f"{what} ({sizes[0]})", sizes) for what, sizes in TENFOLD.items()])


def _reports(results):
    return _table("Reading python's profile", ["Reader", "Time", "Memory"], [
        [label, _cell("{:.2f} s", figure(results, "report", tool)),
         _cell("{:.0f} MB", ratio(figure(results, "report", tool, "rss_bytes"), MB))]
        for label, tool in (("`massline report`", "massline"), ("The earlier build's", "earlier"),
                            ("`heaptrack_print`", "heaptrack"))])


def _check(results):
    return _table("`--unwinder=check`", ["Program", "Allocations", "Stacks that differ"], [
        [name, _cell("{:,}", figure(results, name, "check", "allocations")),
         _cell("{:,}", figure(results, name, "check", "mismatches"))
         or _stopped(results, name, "check")] for name in results])


def _targets(rows):
    measured = [row for row in rows if row["value"] is not None]
    return _table("Targets", ["What", "At most", "Measured", "Verdict"], [
        [row["what"], f"{row['limit']:.3g}", f"{row['value']:.3f}".rstrip("0").rstrip("."),
         "met" if row["verdict"] == "met" else "**missed**"] for row in measured
    ]) + f"{len(measured)} of {len(rows)} targets were measured.\n"


def render(results, target_rows):
    return "".join([_times(results), _servers(results), _earlier(results), _memory(results),
                    *(_costs(results, tool) for tool in OURS),
                    _instructions(results), _growth(results), _reports(results), _check(results),
                    _targets(target_rows)])
