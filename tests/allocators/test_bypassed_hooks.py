"""Memory is counted however the allocator is reached, or the profile says what it missed."""
import ctypes.util
import re
import sys

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure, warnings

pytestmark = pytest.mark.recorder


@pytest.fixture
def bypass_hooks():
    return harness.compile_program("bypass_hooks.c")


def library_path(name):
    return harness.run(["gcc", f"-print-file-name={ctypes.util.find_library(name)}"]).stdout.strip()


def exports(path):
    lines = harness.run(["nm", "-D", "--defined-only", path]).stdout.splitlines()
    return {name.split("@")[0]: address for address, kind, name in map(str.split, lines)
            if kind in "TW"}


@pytest.mark.parametrize("options", [[], ["--allocator=jemalloc"]], ids=["glibc", "jemalloc"])
def test_ctypes_reaches_libc_by_its_handle(options):
    script = ("import ctypes as c; libc = c.CDLL('libc.so.6'); libc.malloc.restype = c.c_void_p\n"
              "for _ in range(8): libc.free(c.c_void_p(libc.malloc(64 << 20)))")
    profile = harness.profile([sys.executable, "-c", script], *options).json
    assert 64 * MIB < profile["summary"]["peak_bytes"] < 72 * MIB
    assert profile["summary"]["live_bytes"] < 4 * MIB
    recorded.assert_whole(profile)


def test_libcs_handle_and_inner_names(profile_both_ways, bypass_hooks):
    profile = profile_both_ways([bypass_hooks, "libc_handle"]).json
    assert [figure(profile, name) for name in ("plainly", "by_handle", "by_inner_name")] \
        == [0, 10, 20]
    assert figure(profile, "by_handle", "allocated_bytes") == 1010
    recorded.assert_whole(profile)


def test_another_namespace_gives_a_warning(bypass_hooks):
    profile = harness.profile([bypass_hooks, "other_namespace"]).json
    assert not profile["complete"] and "allocator_bypassed" in warnings(profile)


def test_calls_by_bare_address_are_noticed(bypass_hooks):
    offsets = exports(library_path("c"))
    profile = harness.profile([bypass_hooks, "hidden_calls",
                               *(offsets[name] for name in ("abort", "malloc", "free"))]).json
    assert warnings(profile) == {"unknown_frees": 1, "unseen_frees": 1}
    assert figure(profile, "plainly") == 300


@pytest.mark.parametrize("value", ["libjemalloc.so.2:$LD_PRELOAD", "libjemalloc.so.2"])
def test_a_start_script_brings_its_allocator(profile_both_ways, bypass_hooks, value):
    script = f"LD_PRELOAD={value} exec {bypass_hooks} shows_environment"
    result = profile_both_ways(["sh", "-c", script])
    assert result.json["allocator"] == "jemalloc" and figure(result.json, "plainly") == 4 * MIB
    assert len(re.findall("^LD_PRELOAD=libjemalloc.so.2", result.stdout, re.M)) == 1
    recorded.assert_whole(result.json)


def test_an_empty_environment_stays_empty(profile_both_ways, bypass_hooks):
    result = profile_both_ways(["env", "-i", bypass_hooks, "shows_environment"])
    assert result.stdout == "" and figure(result.json, "plainly") == 4 * MIB
    recorded.assert_whole(result.json)


def test_pages_from_moving_the_break(bypass_hooks):
    profile = harness.profile([bypass_hooks, "breaks"], "--pages-as-heap=yes").json
    assert 12 * MIB <= figure(profile, "breaks") <= 12 * MIB + 8192


def test_a_child_spawned_with_a_descriptor_is_followed(bypass_hooks):
    result = harness.profile([bypass_hooks, "spawns_with_descriptor", bypass_hooks,
                              "shows_environment"])
    assert result.stdout == ""
    assert [figure(other, "plainly") for other in result.others] == [4 * MIB]


@pytest.mark.parametrize("options, children", [([], 1), (["--trace-children-skip=*/sh"], 0)])
def test_the_shell_of_system_can_be_skipped(bypass_hooks, options, children):
    command = [bypass_hooks, "runs_a_shell", f"{bypass_hooks} shows_environment; true"]
    result = harness.profile(command, *options)
    assert len(result.others) == children and ("libmassline" in result.stdout) == bool(children)


def test_a_refused_alignment_is_no_lack_of_memory(bypass_hooks):
    profile = harness.profile([bypass_hooks, "no_alignment"]).json
    assert profile["summary"]["failed_allocations"] == 0


@pytest.mark.parametrize("tunable", ["", "glibc.malloc.hugetlb=2"])
def test_a_threads_arena_has_its_true_size(bypass_hooks, tunable):
    command, env = [bypass_hooks, "threads_arena"], {"GLIBC_TUNABLES": tunable}
    mapped = int(harness.run(command, env=env).stdout.split()[1]) * 1024
    profile = harness.profile(command, "--pages-as-heap=yes", env=env).json
    assert abs(profile["summary"]["live_bytes"] - mapped) < MIB
    assert 4 * MIB < figure(profile, "plainly") < mapped


# What sounds like a call for a block, and is none.
NO_BLOCKS = re.compile(
    r"usable|good_size|size$|stats|^nallocx|^sallocx|^tc_nallocx|mallopt|mallinfo"
    r"|_trim|_info|message|printf|register|deferred|is_|check_owned|_new_(in_|ex)"
    r"|heap_(new$|new_qsbr|delete)|profiler_|subproc|new_mode"
    r"|new_handler$|_conf|version|hook|_test|debug"
    r"|^mallctl|mi_(option|process|thread|collect|reserve|manage|arena|abandoned)")
SOUNDS_LIKE_A_CALL = re.compile(
    r"alloc|free|dup|memalign|expand|realpath|(^|_)(new|delete)(_|array|$)")


@pytest.mark.parametrize("library", ["jemalloc", "tcmalloc_minimal", "mimalloc"])
def test_every_call_that_an_allocator_exports_is_hooked(library):
    hooked = set(re.findall(r"\bother_hook_(\w+)", harness.run(["nm", harness.LIBRARY]).stdout))
    calls = {name for name in exports(library_path(library))
             if name.islower() and SOUNDS_LIKE_A_CALL.search(name) and not NO_BLOCKS.search(name)}
    assert len(calls) > 10 and calls - hooked == set()
