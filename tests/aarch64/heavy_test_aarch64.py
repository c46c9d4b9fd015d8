"""The fast unwinder on aarch64, against libunwind, under qemu-user; and what is refused there."""
from pathlib import Path

import pytest

import harness
from harness import emulator

SIGNED = "-mbranch-protection=standard"
BUILDS = ["gcc -O0", "gcc -O2", "gcc -O2 -fomit-frame-pointer", f"gcc -O2 {SIGNED}",
          f"gcc -Os -fomit-frame-pointer -fstack-protector-all {SIGNED}",
          "gcc -O2 -mbranch-protection=pac-ret+b-key",
          f"clang -O2 {SIGNED}", "clang -O2 -fomit-frame-pointer"]


def build(source, way):
    family, *flags = way.split()
    flags.append(f"-Wl,--dynamic-linker={emulator.LOADER}")
    is_c = source.endswith(".c")
    if family == "clang":
        return harness.compile_program(source, "--target=aarch64-linux-gnu", *flags,
                                       compiler="clang" if is_c else "clang++")
    return harness.compile_program(source, *flags,
                                   compiler="aarch64-linux-gnu-" + ("gcc" if is_c else "g++"))


def allocations_under(profile, name):
    return harness.function_named(profile, name)["total"]["allocations"]


def assert_unwinders_agree(profile):
    assert profile["warnings"] == [] and profile["complete"]
    assert profile["summary"]["fallback_stacks"] == 0


@pytest.mark.parametrize("way", BUILDS)
def test_awkward_frames_in_random_order(way):
    profile = emulator.profile([build("stack_shapes.c", way), 400], "--unwinder=check")
    assert_unwinders_agree(profile)
    assert allocations_under(profile, "main") == profile["summary"]["allocations"] > 1500


@pytest.mark.parametrize("way", [BUILDS[2], BUILDS[3], BUILDS[6]])
def test_threads_containers_exceptions_and_fibers(way):
    profile = emulator.profile([build("hook_callers.cc", way)], "--unwinder=check")
    assert_unwinders_agree(profile)
    assert allocations_under(profile, "call_any_hook") == 4 * 300
    assert allocations_under(profile, "fill_map") == 4 * 2 * 200


@pytest.mark.parametrize("cpu", [emulator.SIGNING_CPU, "cortex-a53"])
def test_remembered_stacks_are_those_of_libunwind(cpu):
    program = build("stack_shapes.c", f"gcc -O2 {SIGNED}")
    fast, slow = (emulator.profile([program, 400], f"--unwinder={unwinder}", cpu=cpu)
                  for unwinder in ("fast", "libunwind"))
    assert_unwinders_agree(fast)
    assert slow["summary"]["fallback_stacks"] == slow["summary"]["allocations"]
    counts = [{entry["name"]: entry["total"]["allocations"] for entry in found["functions"]}
              for found in (fast, slow)]
    assert counts[0] == counts[1]


@pytest.mark.parametrize("way", [BUILDS[2], BUILDS[3]])
def test_stack_leads_through_a_signal_handler(way):
    profile = emulator.profile([build("stack_shapes.c", way), "signal"])
    summary = profile["summary"]
    assert summary["fallback_stacks"] == summary["allocations"] > 0
    assert allocations_under(profile, "on_signal") == summary["allocations"]
    assert allocations_under(profile, "main") == summary["allocations"]
    assert profile["warnings"] == []


@pytest.mark.parametrize("source, flags, is_refused", [("own_new.cc", "", True),
                                                       ("linked.cc", "-static-libstdc++", False)])
def test_an_allocator_inside_the_executable_is_refused_by_name(source, flags, is_refused):
    """The library cannot run the command under qemu, so the test asks in its place."""
    variables = harness.profile(["cat", "/proc/self/environ"]).stdout.split("\0")
    env = dict(entry.split("=", 1) for entry in variables if entry.startswith("MASSLINE_RUN="))
    answer = harness.massline("plan-patches", "program", build(source, f"gcc -O0 {flags}"),
                              env=env, text=False).stdout
    assert (b"not supported on aarch64" in answer) == is_refused


@pytest.mark.parametrize("body, flags, is_seen", [
    ("return malloc(size);", [], True), ("return malloc(size);", ["-fno-plt"], True),
    ("static char arena[99], *top = arena; return top += size;", [], False)])
def test_an_allocator_behind_rusts_entry_is_seen_or_owned_up_to(body, flags, is_seen):
    """The emulated library cannot run the native command, so this asks it as the library would."""
    Path("main.c").write_text(f"""#include <stdlib.h>
        __attribute__((noinline)) void *behind(size_t size) {{ {body} }}
        __attribute__((noinline)) void *__rust_alloc(size_t size) {{ return behind(size); }}
        int main(int count, char **words) {{ return !__rust_alloc(count); }}""")
    harness.run(["aarch64-linux-gnu-gcc", "-O2", "-fPIE", *flags, "main.c", "-o", "program"])
    variables = harness.profile(["cat", "/proc/self/environ"]).stdout.split("\0")
    env = dict(entry.split("=", 1) for entry in variables if entry.startswith("MASSLINE_RUN="))
    answer = harness.massline("plan-patches", "program", "program", env=env, text=False).stdout
    problem = answer.partition(b"\0")[0]
    assert problem == b"" if is_seen else b"not supported on aarch64" in problem
