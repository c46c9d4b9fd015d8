"""LeakSanitizer's interface, and Valgrind's client requests."""
import pytest

import harness
from harness.leak_tools import inspect, leak_sanitizer, totals
from harness.recorded import warnings

LOST = {"rules": 11, "off": 0, "ignore": 21, "disable": 31 + 32, "regions": 32 + 200 + 400,
        "recoverable": 0, "early": 51, "overlap": 61 + 62}


def scenario(name, *flags):
    return [harness.compile_program("lsan_interface.c", "-D_GNU_SOURCE", "-fPIE", "-pie", *flags),
            name]


def lost_bytes(result):
    return sum(size for size, _ in totals(result.json))


@pytest.mark.parametrize("name", LOST)
def test_the_interface_is_honoured(name):
    result = inspect(scenario(name))
    assert lost_bytes(result) == LOST[name]
    assert result.stdout == ("010" if name == "recoverable" else "")


@pytest.mark.parametrize("name", ["rules", "ignore", "disable", "regions", "early"])
def test_leak_sanitizer_finds_the_same(name):
    assert leak_sanitizer(scenario(name, "-rdynamic")) == LOST[name]


@pytest.mark.parametrize("name, flag, more", [("ignore", "-O1", {"allocator": "jemalloc"}),
                                              ("rules", "-rdynamic", {"preload": True}),
                                              ("disable", "-Wl,-z,now", {"preload": True})])
def test_other_surroundings(name, flag, more):
    assert lost_bytes(inspect(scenario(name, flag), **more)) == LOST[name]


def test_regions_that_overlap_a_disabled_stretch_keep_their_own_calls():
    path = inspect(scenario("overlap")).json_path
    for name, calls in (("first", 0), ("second", 2)):
        harness.massline("check", path, f"--focus=region:{name}", f"--max-allocations={calls}")
    harness.massline("check", path, "--focus=region:second", "--max-allocations=1", status=1)


@pytest.mark.recorder
@pytest.mark.parametrize("preload", [False, True])
def test_the_interface_is_found_only_under_a_leak_check(preload):
    assert harness.profile(scenario("probe"), preload=preload).stdout == "000"
    assert inspect(scenario("probe"), preload=preload).stdout == "111"


@pytest.mark.parametrize("flag", ["-O0", "-O2", "-DOTHER"])
def test_pools_that_only_valgrind_knows_are_mentioned(flag):
    result = inspect([harness.compile_program("valgrind_pool.c", flag)])
    assert ("massline_pool_alloc" in result.stderr) == (flag != "-DOTHER")
    assert ("valgrind_pools_unseen" in warnings(result.json)) == (flag != "-DOTHER")
