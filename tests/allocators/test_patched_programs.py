"""A program computes what it would without massline, whatever it does with allocators' names."""
import pytest

import harness
from harness.recorded import figure, warnings

pytestmark = pytest.mark.recorder


@pytest.mark.parametrize("flags", [["-DWRAPPED=1"], ["-DWRAPPED=2"], ["-DWRAPPED=4"],
                                   ["-DWRAPPED=4", "-DINNER"]], ids=" ".join)
def test_own_wrappers_see_only_the_programs_calls(flags, profile_both_ways):
    program = harness.compile_program("own_wrappers.c", "-fno-builtin", *flags)
    result = profile_both_ways(program)
    assert result.stdout == harness.run([program]).stdout
    assert warnings(result.json) == {} and figure(result.json, "main", "allocated_bytes") > 13000


@pytest.mark.parametrize("flags", [[], ["-DINNER"]], ids=["next", "inner"])
def test_wrappers_in_an_earlier_preload(flags):
    library = harness.compile_program("own_wrappers.c", "-shared", "-fPIC", "-DLIBRARY",
                                      "-DWRAPPED=4", *flags)
    env = {**harness.preload_environment(), "LD_PRELOAD": f"{library}:{harness.LIBRARY}"}
    assert "no error" in harness.run([harness.compile_program("own_wrappers.c")], env=env).stdout


@pytest.mark.parametrize("options", [[], ["--sample=4KiB"]], ids=["exact", "sampled"])
def test_a_detour_keeps_registers_flags_and_arguments(options):
    program = harness.compile_program("kept_registers.c", "-fno-builtin")
    harness.run([program])
    profile = harness.profile(program, *options).json
    assert profile["complete"] and profile["summary"]["allocations"] >= 400


@pytest.mark.parametrize("flags", [[], ["-DLINKAGE=static", "-l:libjemalloc_pic.a", "-lm"],
                                   ["-DLINKAGE=static", "-l:libtcmalloc_minimal.a", "-lstdc++",
                                    "-lm"]], ids=["alone", "jemalloc", "tcmalloc"])
def test_borrowed_names_are_left_alone(flags):
    profile = harness.profile(harness.compile_program("borrowed_names.c", *flags)).json
    assert warnings(profile) == {} and figure(profile, "main", "allocated_bytes") == 300


@pytest.mark.parametrize("flags", [[], ["-Wl,--no-as-needed", "-ljemalloc"]],
                         ids=["glibc", "jemalloc"])
def test_dladdr_names_the_function_behind_a_hook(flags):
    program = harness.compile_program("where_is_malloc.c", *flags)
    assert harness.profile(program).stdout == harness.run([program]).stdout
