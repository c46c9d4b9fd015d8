"""The program keeps its allocator, and each block counts once, whichever call made or freed it."""
import ctypes.util

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure

pytestmark = pytest.mark.recorder

LIBRARIES = {"glibc": "c", "jemalloc": "jemalloc", "tcmalloc": "tcmalloc_minimal",
             "mimalloc": "mimalloc"}
OTHERS = ["jemalloc", "tcmalloc", "mimalloc"]


def linked_with(allocator, source, *flags):
    return harness.compile_program(source, "-Wl,--no-as-needed", f"-l{LIBRARIES[allocator]}",
                                   *flags)


def measures(profile, function):
    return [figure(profile, function, measure)
            for measure in ("allocations", "allocated_bytes", "live_bytes")]


def assert_mixed(profile, allocator):
    assert profile["allocator"] == allocator
    assert measures(profile, f"use_{allocator}") == [6, 5500, 5000]
    assert measures(profile, "tiny") == [1000, 8000, 4000]
    assert figure(profile, "resize_in_place") == (110 if allocator == "jemalloc" else 0)
    recorded.assert_whole(profile)


@pytest.mark.parametrize("allocator", OTHERS)
def test_a_linked_allocators_own_calls(profile_both_ways, allocator):
    assert_mixed(profile_both_ways([linked_with(allocator, "native_calls.c"), "mix"]).json,
                 allocator)


@pytest.mark.parametrize("allocator", OTHERS)
def test_an_allocator_by_name(allocator):
    program = harness.compile_program("native_calls.c")
    assert_mixed(harness.profile([program, "mix"], f"--allocator={allocator}").json, allocator)


def test_a_resize_that_throws_keeps_its_block():
    library = harness.compile_program("throwing_resize.cc", "-DLIBRARY", "-shared", "-fPIC",
                                      "-fno-builtin")
    profile = harness.profile(harness.compile_program("throwing_resize.cc", library)).json
    assert figure(profile, "refused", "live_bytes") == 1000
    assert figure(profile, "rescued", "live_bytes") == 2 * MIB
    recorded.assert_whole(profile)


def test_so_does_one_of_an_allocator_that_is_not_the_programs_malloc():
    library = harness.compile_program("throwing_resize.cc", "-DLIBRARY", "-DAPART", "-shared",
                                      "-fPIC", "-fno-builtin")
    profile = harness.profile(harness.compile_program("throwing_resize.cc", "-DAPART",
                                                      library)).json
    assert figure(profile, "refused", "live_bytes") == 1000
    assert figure(profile, "rescued", "live_bytes") == 2 * MIB
    recorded.assert_whole(profile)


def test_an_allocator_by_path_or_in_the_preload():
    program = harness.compile_program("native_calls.c")
    name = ctypes.util.find_library("jemalloc")
    path = harness.run(["gcc", f"-print-file-name={name}"]).stdout.strip()
    assert_mixed(harness.profile([program, "mix"], f"--allocator={path}").json, "jemalloc")
    assert_mixed(harness.profile([program, "mix"], env={"LD_PRELOAD": name}).json, "jemalloc")


def test_an_allocator_preloaded_first_is_named():
    program = harness.compile_program("native_calls.c")
    result = harness.profile([program, "mix"], preload=True,
                             env={"LD_PRELOAD": f"libjemalloc.so {harness.LIBRARY}"})
    assert not result.json["complete"] and "libjemalloc" in result.stderr


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_every_form_of_new_counts_once(allocator):
    profile = harness.profile([linked_with(allocator, "operators.cc"), "forms"]).json
    assert measures(profile, "every_form") == [12, 6 * 228, 0]
    recorded.assert_whole(profile)


@pytest.mark.parametrize("flags", [["-DREPLACED"], ["-DREPLACED", "-static-libstdc++"],
                                   ["-static-libstdc++"]], ids=" ".join)
def test_a_program_keeps_its_own_operators(flags):
    program = harness.compile_program("operators.cc", *flags)
    result = harness.profile([program, "forms"])
    assert result.stdout == harness.run([program, "forms"]).stdout
    headers = 6 * 16 if "-DREPLACED" in flags else 0
    assert measures(result.json, "every_form") == [12, 6 * 228 + headers, 0]
    recorded.assert_whole(result.json)


def test_a_c_programs_plugin_keeps_its_own_operators():
    command = [harness.compile_program("loader.c"), "run_main",
               harness.compile_program("operators.cc", "-DREPLACED", "-shared", "-fPIC"), "forms"]
    result = harness.profile(command)
    assert result.stdout == harness.run(command).stdout == "12\n"
    assert measures(result.json, "every_form") == [12, 6 * 228 + 6 * 16, 0]


def test_a_c_programs_plugin_is_refused_memory():
    plugin = harness.compile_program("operators.cc", "-shared", "-fPIC")
    result = harness.profile([harness.compile_program("loader.c"), "run_main", plugin, "refused"])
    assert figure(result.json, "afterwards") == 30 and "in last_request" in result.stderr


def test_exceptions(profile_both_ways):
    profile = profile_both_ways([linked_with("glibc", "operators.cc"), "exceptions"]).json
    assert (figure(profile, "throw_from"), figure(profile, "afterwards")) == (0, 1000)
    recorded.assert_whole(profile)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_the_first_largest_and_last_refusal(profile_both_ways, allocator):
    result = profile_both_ways([linked_with(allocator, "operators.cc"), "refused"])
    failures = result.json["failures"]
    for kind, size in [("first", 1 << 50), ("largest", 4 << 50), ("last", 2 << 50)]:
        failure = failures[kind]
        assert failure["size_bytes"] == size and f"{kind}_request" in str(failure["calls"])
        assert 3 * MIB < failure["live_bytes"] < 4 * MIB
        assert failure["limit_bytes"] is None and not failure["tipped_by_massline"]
    assert result.json["threads"][failures["largest"]["thread"]]["name"] == "planner"
    assert (figure(result.json, "in_handler"), figure(result.json, "afterwards")) == (7, 30)
    assert "allocation failed: 2.0 PiB in last_request" in result.stderr
    recorded.assert_whole(result.json)


def test_jemallocs_own_threads(profile_both_ways):
    result = profile_both_ways([linked_with("jemalloc", "native_calls.c"), "background_threads"])
    recorded.assert_whole(result.json)


@pytest.mark.parametrize("allocator, cause", [("glibc", "free space in glibc's arenas"),
                                              ("jemalloc", "jemalloc's partly used pages")])
def test_why_rss_is_not_the_heap(profile_both_ways, allocator, cause):
    result = profile_both_ways([linked_with(allocator, "native_calls.c"), "fragment"])
    last = result.json["snapshots"][-1]
    assert 4 * MIB <= last["heap_bytes"] < 5 * MIB
    assert 66 * MIB <= last["rss_anonymous_bytes"] < 76 * MIB
    assert 0 < last["rss_file_bytes"] < 10 * MIB and MIB < last["own_rss_bytes"] < 64 * MIB
    # Nearly all of this program is resident, and massline's share of RSS is an estimate.
    assert last["rss_bytes"] <= last["address_space_bytes"] + MIB // 2
    figures = [last[f"allocator_{name}_bytes"] for name in ("allocated", "active", "resident")]
    if allocator == "jemalloc":
        assert last["heap_bytes"] <= figures[0] < 6 * MIB and 64 * MIB <= figures[1] <= figures[2]
    else:
        assert figures == [None] * 3 and last["allocator_brk_bytes"] >= 64 * MIB
    assert cause in " ".join(harness.massline("report", result.json_path).stdout.split())
