"""Libraries that come and go, and stacks that are hard to walk."""
import os
import platform
import shutil
import signal
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import figure, running, warnings

pytestmark = pytest.mark.recorder


@pytest.fixture
def loader():
    return harness.compile_program("loader.c")


@pytest.fixture
def control_flow():
    return harness.compile_program("control_flow.c", "-Wl,-z,now")


def plugin(name, *flags):
    return harness.compile_program("loader_plugin.c", "-shared", "-fPIC", f"-DNAME={name}", *flags)


def test_dlopen_heeds_the_callers_runpath(profile_both_ways):
    os.mkdir("plugins")
    shutil.copy(plugin("in_plugin"), "plugins/libfound.so")
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins"
    shutil.copy(harness.compile_program("loader.c", runpath), "loader")
    assert figure(profile_both_ways(["./loader", "in_turn", "libfound.so"]).json,
                  "in_plugin") == 1000


@pytest.mark.parametrize("unwinder", ["fast", "libunwind"])
def test_another_library_at_the_address_of_a_closed_one(loader, unwinder):
    first, other = plugin("in_first", "-DFRAME=200"), plugin("in_other", "-DFRAME=600")
    result = harness.profile([loader, "in_turn", first, other, first], f"--unwinder={unwinder}")
    assert len(set(result.stdout.split())) == 1
    assert [figure(result.json, name) for name in ("in_first", "in_other", "call_plugin")] == [
        4000, 2000, 6000]
    recorded.assert_whole(result.json)


def test_threads_that_load_and_hold_the_loaders_lock(loader):
    result = harness.profile([loader, "in_threads", plugin("in_first", "-DFRAME=200"),
                              plugin("in_other", "-DFRAME=600")])
    assert [figure(result.json, name) for name in ("in_first", "in_other")] == [2000, 2000]
    recorded.assert_whole(result.json)


def test_a_child_whose_loader_is_locked_for_ever(profile_both_ways, loader):
    child, = profile_both_ways([loader, "fork_under_loaders_lock"]).others
    assert figure(child, "in_host") == 2 * recorded.MIB


def test_libraries_that_libc_loads_by_itself(loader):
    names = ["UTF-16", "UTF-7", "UTF-32", "KOI8-R", "EUC-JP", "UTF-16", "UTF-7"]
    recorded.assert_whole(harness.profile([loader, "convert", *names], "--unwinder=check").json)


@pytest.mark.parametrize("closes", [[], ["and closes it"]])
def test_a_deeply_bound_library_is_counted(profile_both_ways, loader, closes):
    profile = profile_both_ways([loader, "deeply_bound", plugin("in_plugin"), *closes]).json
    assert figure(profile, "in_plugin", "allocated_bytes") == 1000
    assert figure(profile, "in_plugin") == figure(profile, "in_host") == 0
    recorded.assert_whole(profile)


def test_a_library_in_another_namespace_is_named(loader):
    result = harness.profile([loader, "in_new_namespace", plugin("in_plugin")])
    assert not result.json["complete"] and "libloader_plugin.so" in result.stderr


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("build_id", ["-Wl,--build-id", "-Wl,--build-id=none"])
@pytest.mark.parametrize("fate", ["rebuilt", "deleted"])
def test_a_binary_that_changes_never_yields_wrong_names(preload, build_id, fate):
    shutil.copy(harness.compile_program("loader.c", build_id), "loader")
    shutil.copy(plugin("in_plugin", build_id), "plugin.so")
    with running(["./loader", "wait_and_allocate", "./plugin.so"], preload=preload) as process:
        os.remove("loader")
        os.remove("plugin.so")
        if fate == "rebuilt":
            shutil.copy(harness.compile_program("loader.c", build_id, "-Din_host=wrong"), "loader")
            shutil.copy(plugin("wrong", build_id), "plugin.so")
        _, stderr = process.communicate("")
    profile = harness.load_json("profile.json")
    assert not [entry for entry in profile["functions"] if "wrong" in entry["name"]]
    # Root can still read the file that a living process has mapped, and then gets the right name.
    is_named = any(entry["name"] == "in_plugin" for entry in profile["functions"])
    assert profile["complete"] and is_named != ("plugin.so" in stderr)


@pytest.mark.parametrize("stack", [[], ["on a small stack of its own"]])
def test_a_stack_leads_out_of_a_signal_handler(control_flow, stack):
    profile = harness.profile([control_flow, "in_handler", *stack]).json
    assert figure(profile, "during") == figure(profile, "main") == 100 * signal.SIGUSR1
    recorded.assert_whole(profile)


def test_calls_from_a_handler_are_recorded_or_counted(control_flow):
    result = harness.profile([control_flow, "signal_storm"])
    skipped = warnings(result.json).get("skipped_calls", 0)
    assert figure(result.json, "during", "allocations") + skipped // 2 == int(result.stdout) + 1
    assert [figure(result.json, name) for name in ("before", "during", "after")] == [0, 0, 1234]


def test_recording_goes_on_after_a_jump_out_of_a_hook(control_flow):
    result = harness.profile([control_flow, "signal_storm", "with jumps"])
    assert figure(result.json, "after") == 1234
    recorded.assert_trees_add_up(result.massif_path)


def test_cancellation(profile_both_ways, control_flow):
    profile = profile_both_ways([control_flow, "cancelled"]).json
    assert (figure(profile, "during"), figure(profile, "after")) == (20 * 100 << 10, 200)
    assert profile["complete"]


@pytest.mark.parametrize("options", [[], ["--unwinder=libunwind"], ["--allocator=jemalloc"]])
def test_small_fiber_stacks(control_flow, options):
    size = 16384 if "--allocator=jemalloc" in options else 4096
    profile = harness.profile([control_flow, "fibers", size], *options).json
    assert figure(profile, "run_fiber") == 50 * 800 and figure(profile, "before") == 50
    recorded.assert_whole(profile)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is written for x86-64")
@pytest.mark.parametrize("unwinder", ["fast", "libunwind"])
def test_generated_code_and_false_tables_only_cut_the_stack(control_flow, unwinder):
    profile = harness.profile([control_flow, "strange_code"], f"--unwinder={unwinder}").json
    assert (figure(profile, "during"), figure(profile, "main")) == (1111, 5)
    assert profile["complete"] and warnings(profile) == {"cut_stacks": 4}


def test_code_without_unwind_tables(loader):
    bare = plugin("in_plugin", "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    profile = harness.profile([loader, "in_turn", bare]).json
    assert figure(profile, "in_plugin") == 1000 and warnings(profile) == {"cut_stacks": 1}


def test_reusing_every_descriptor_and_leaving_the_folder(profile_both_ways, control_flow):
    result = profile_both_ways([control_flow, "reuse_descriptors", "own_file"])
    assert figure(result.json, "during") == 100 << 15 and Path("own_file").read_bytes() == b""
    recorded.assert_whole(result.json)


def test_a_program_that_has_no_descriptor_left(profile_both_ways, control_flow):
    result = profile_both_ways(["sh", "-c", 'ulimit -n 50; exec "$0" use_every_descriptor',
                                control_flow])
    assert figure(result.json, "during") == 100 << 15


@pytest.mark.parametrize("preload", [False, True])
def test_a_seccomp_filter_that_allows_only_memory_and_threads(preload):
    control_flow = harness.compile_program("control_flow.c", "-Wl,-z,now", "-Wl,--build-id=none")
    result = recorded.profile_to_the_end([control_flow, "filtered"], preload=preload)
    assert figure(result.json, "during") == 100 << 15
    assert recorded.ending(result.json) == ("exit", 0)
    assert ("massline recover" in result.stderr) == preload
    recorded.assert_whole(result.json)


def test_strict_seccomp_stops_the_recording(control_flow):
    profile = harness.profile([control_flow, "strictly_confined"]).json
    assert figure(profile, "before") == 100 and not profile["complete"]
