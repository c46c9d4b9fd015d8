"""A pytest plug-in: each test is a region of massline's, and a marker gives it a budget.

    massline run --python=yes python3 -m pytest -p pytest_massline

    @pytest.mark.massline(max_peak="10MiB", max_live=0, max_allocations=5000)
    def test_parse(): ...

A budget covers what the test's own thread does in the test's body. MIT licence.
"""
import contextlib
import ctypes
import functools
import gc
import inspect
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator

import pytest

BUDGETS = ("max_peak", "max_live", "max_allocations")

_process = ctypes.PyDLL(None)
_IS_PROFILED = hasattr(_process, "massline_api_read_visit")
_remarks: dict[str, None] = {}


class _Visit(ctypes.Structure):
    """struct massline_visit, of massline.h."""
    _fields_ = [("is_recorded", ctypes.c_int), ("is_exact", ctypes.c_int),
                ("allocations", ctypes.c_size_t), ("frees", ctypes.c_size_t),
                ("mappings", ctypes.c_size_t), ("added_bytes", ctypes.c_ssize_t),
                ("peak_bytes", ctypes.c_size_t), ("depth", ctypes.c_size_t)]


def _api(name: str, *arguments: Any) -> Any:
    """The call with its arguments converted beforehand, so that making it allocates little."""
    function = _process[f"massline_api_{name}"]
    function.restype = None
    return functools.partial(function, *arguments)


def _reader(visit: _Visit) -> Any:
    return _api("read_visit", ctypes.byref(visit),
                ctypes.c_size_t.from_param(ctypes.sizeof(visit)))


def _limit(key: str, given: Any) -> int:
    """Sizes are written as on massline's command line."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(?:i?B)?|B)?", str(given), re.I)
    if key not in BUDGETS or not found:
        pytest.fail(f"massline: {key}={given!r} is no budget; the marker takes "
                    f"{', '.join(BUDGETS)}, as in max_peak='10MiB'", pytrace=False)
    return int(float(found[1]) * 1024 ** " KMGT".index((found[2] or " ").upper()))


def _limits(item: pytest.Item) -> dict[str, int]:
    """The nearest marker's limits take the place of a class's or a module's."""
    limits: dict[str, int] = {}
    for marker in item.iter_markers("massline"):
        for key, given in [*(("(no name)", word) for word in marker.args), *marker.kwargs.items()]:
            limits.setdefault(key, _limit(key, given))
    return limits


def _lines(region: str, key: str) -> str:
    """The lines behind a figure, from the command that lies beside the library."""
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    library = re.search(r" (/.*libmassline\.so)", maps)
    command = Path(library[1]).parents[1] / "bin" / "massline" if library else "massline"
    _api("snapshot", region.encode(errors="replace"))()  # A child may have no file until then.
    # These two commands are to be a run of their own, which leaves no profile.
    environment = {**os.environ, "COLUMNS": "160", "MASSLINE_OPTIONS":
                   "-q --sample=yes --massif-out-file=none --json-out-file=none"}
    environment.pop("MASSLINE_RUN", None)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "profile.json")
        steps = [["snapshot", "-q", "--massif-out-file=none",
                  f"--json-out-file={path.replace('%', '%%')}", str(os.getpid())],
                 ["check", path, f"--focus=region:{region}", f"--{key.replace('_', '-')}=0"]]
        try:
            results = [subprocess.run([command, *step], capture_output=True, errors="replace",
                                      env=environment) for step in steps]
        except OSError as error:
            return f"  (no lines: {error})"
    lines = results[1].stdout.split("\nnote ")[0].splitlines()[1:]
    return "\n".join(lines) or f"  (no lines: {(results[0].stderr or results[1].stderr).strip()})"


def _judge(region: str, limits: dict[str, int], figures: dict[str, int], is_exact: bool) -> None:
    faults = []
    for key, limit in limits.items():
        unit = "" if key == "max_allocations" else " bytes"
        if figures[key] > limit and (is_exact or not unit):
            faults += [f"massline: {figures[key]:,}{unit} is over {key}={limit:,}",
                       _lines(region, key)]
        elif figures[key] > limit:
            faults.append(f"massline: {key}={limit:,} is undecided, as the figure may be up to "
                          f"{figures[key]:,} bytes; a run without --sample would decide it")
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@functools.lru_cache(maxsize=None)
def _look_for_small_objects() -> None:
    visit, count = _Visit(), 20
    read = _reader(visit)
    _api("enter_region", b"(pytest_massline)")()
    for _ in range(count):
        object()
    read()
    _api("leave_region")()
    if visit.is_recorded and visit.allocations < count:
        _remarks["budgets left out Python's small objects; add --python=yes"] = None


class _Region:
    """One visit. All that it needs is made beforehand, so that the test is not charged for it."""

    def __init__(self, item: pytest.Item) -> None:
        self.item, self.name = item, item.nodeid
        self.limits: dict[str, int] = {}
        self.visits = first, before, after, collected = [_Visit() for _ in range(4)]
        self.first, self.after = first, after
        self.read_first, self.read_before = _reader(first), _reader(before)
        self.read_after, self.read_collected = _reader(after), _reader(collected)
        self.enter = _api("enter_region", ctypes.c_char_p(self.name.encode(errors="replace")))
        self.leave = _api("leave_region")

    def begin(self) -> None:
        self.limits = _limits(self.item)
        if self.limits:
            _look_for_small_objects()
            gc.collect()  # Freeing earlier tests' garbage would hide what this one adds.
        self.enter()
        self.read_first()
        self.read_before()

    def end(self) -> None:
        self.read_after()
        while self.after.depth > self.first.depth:  # The test has not left a region of its own.
            self.leave()
            self.read_after()
        if self.after.depth < self.first.depth:
            return
        if "max_live" in self.limits:
            gc.collect()
        self.read_collected()
        self.leave()

    def judge(self) -> None:
        first, before, after, collected = self.visits
        if self.limits and after.depth < first.depth:
            pytest.fail("massline: the test left more regions than it entered, so its budget "
                        "cannot be checked", pytrace=False)
        if self.limits and not after.is_recorded:
            _remarks["budgets were not checked, since nothing was being recorded"] = None
            return
        reading = before.allocations - first.allocations
        peak = after.peak_bytes - before.added_bytes
        _judge(self.name, self.limits,
               {"max_peak": peak if after.peak_bytes > before.peak_bytes else 0,
                "max_live": collected.added_bytes - before.added_bytes,
                "max_allocations": after.allocations - before.allocations - reading},
               bool(collected.is_exact))


@contextlib.contextmanager
def _wrapped(item: pytest.Function, region: _Region) -> Iterator[None]:
    """Puts the region around the function itself, inside all of pytest's machinery."""
    function = item.obj
    is_plain = not hasattr(function, "__wrapped__") and not hasattr(function, "__signature__")

    @functools.wraps(function)
    def in_region(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if keywords and is_plain:  # A call with keywords would allocate inside the region.
            bound = inspect.signature(function).bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        region.begin()
        try:
            result = function(*arguments, **keywords) if keywords else function(*arguments)
        finally:
            region.end()
        region.judge()
        return result

    item.obj = in_region
    try:
        yield
    finally:
        item.obj = function


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "massline(max_peak, max_live, max_allocations): "
                            "the test's budget of memory, when it runs under massline")


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    if not _IS_PROFILED:
        yield
    elif isinstance(item, pytest.Function) and not inspect.iscoroutinefunction(item.obj):
        with _wrapped(item, _Region(item)):
            yield
    else:  # A coroutine or a doctest: the region also takes in what runs it.
        region = _Region(item)
        region.begin()
        try:
            yield
        finally:
            region.end()
        item.massline_region = region  # type: ignore[attr-defined]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Iterator[None]:
    region = vars(item).pop("massline_region", None)
    if region and not call.excinfo:
        call.excinfo = pytest.CallInfo.from_call(region.judge, "call").excinfo
    report = (yield).get_result()  # type: ignore[attr-defined]
    # A report is what reaches the terminal from xdist's workers.
    if call.when == "call" and item.get_closest_marker("massline"):
        if not _IS_PROFILED:
            _remarks["budgets were not checked, since the tests did not run under massline"] = None
        report.massline_remarks = list(_remarks)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _remarks.update(dict.fromkeys(getattr(report, "massline_remarks", ())))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    for remark in _remarks:
        terminalreporter.write_line(f"massline: {remark}", yellow=True)
