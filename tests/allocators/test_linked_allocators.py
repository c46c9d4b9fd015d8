"""An allocator inside the executable is profiled like any other, or left alone with a warning."""
import shutil
from pathlib import Path

import pytest

import harness
from harness import leak_tools, recorded
from harness.recorded import MIB, figure, warnings

pytestmark = pytest.mark.recorder

MEASURES = ("live_bytes", "allocations", "allocated_bytes", "frees")
STATIC = {"jemalloc": ("-l:libjemalloc_pic.a", "-lm"), "tcmalloc": ("-l:libtcmalloc_minimal.a",)}
SHARED = {"jemalloc": "-ljemalloc", "tcmalloc": "-ltcmalloc_minimal"}


def figures(profile):
    return {(name, measure): figure(profile, name, measure) for measure in MEASURES
            for name in ("make_tiles", "churn")}


@pytest.mark.parametrize("allocator", STATIC)
def test_static_equals_shared(allocator, profile_both_ways):
    static = profile_both_ways(harness.compile_program("linked.cc", *STATIC[allocator])).json
    shared = profile_both_ways(harness.compile_program("linked.cc", SHARED[allocator])).json
    assert static["complete"] and warnings(static) == warnings(shared) == {}
    assert static["allocator"] == allocator and figure(static, "make_tiles") == 32 * MIB
    assert figures(static) == figures(shared)
    assert static["summary"]["live_bytes"] == pytest.approx(shared["summary"]["live_bytes"], abs=64)


@pytest.mark.parametrize("allocator", STATIC)
def test_the_other_modes(allocator):
    program = harness.compile_program("leaks.c", *STATIC[allocator], "-lstdc++", "-lm")
    assert leak_tools.totals(leak_tools.inspect([program, "roots"]).json)[0][0] <= 8
    assert leak_tools.totals(leak_tools.inspect([program, "leak_kinds"]).json)[1][0] >= 6400
    sampled = harness.profile([program, "server"], "--sample=8KiB").json
    assert figure(sampled, "read_body") == pytest.approx(10000000, rel=0.2)


@pytest.mark.parametrize("prefix", ["je_", "_rjem_"])
def test_prefixed_names_in_a_debug_file(prefix):
    archive = harness.run(["gcc", "-print-file-name=libjemalloc_pic.a"]).stdout.strip()
    names = ("malloc calloc realloc free memalign aligned_alloc posix_memalign valloc mallocx "
             "rallocx xallocx dallocx sdallocx").split()
    harness.run(["objcopy", *(f"--redefine-sym={name}={prefix}{name}" for name in names), archive,
                 "prefixed.a"])
    Path("main.c").write_text(f"""#include <stdlib.h>
        void *{prefix}mallocx(size_t, int), {prefix}free(void *), *volatile kept;
        int main(void) {{ kept = malloc(7000); kept = {prefix}mallocx(1 << 20, 0);
                          {prefix}free({prefix}mallocx(9, 0)); }}""")
    harness.run(["sh", "-ec", "gcc -g main.c prefixed.a -lm -pthread -o app; objcopy "
                 "--only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app"])
    profile = harness.profile("./app").json
    assert figure(profile, "main") == MIB + 7000 and figure(profile, "main", "frees") == 1
    assert warnings(profile) == {}


@pytest.mark.parametrize("flags", [("-O2",), ("-O0",), ("-DTHROWS",), ("-static-libstdc++",)])
def test_own_operator_new(flags):
    profile = harness.profile(harness.compile_program("own_new.cc", *flags)).json
    assert profile["complete"] and figure(profile, "make_tiles") == 31 * MIB


@pytest.mark.parametrize("flags", [(), ("-g0",)])
def test_an_inlined_operator_gives_a_warning(flags):
    result = harness.profile(harness.compile_program("own_new.cc", "-O2", "-DKEEP=", *flags))
    assert not result.json["complete"] and "inlined" in result.stderr


@pytest.mark.parametrize("entry, problem", [
    ("jmp *next_malloc(%rip)", None),
    ("cmpl $1, always(%rip); jne after; jmp *next_malloc(%rip)", None),
    ("test %rdi, %rdi; jne 1f; .skip 9, 0x90; ud2; 1: jmp *next_malloc(%rip)", None),
    ("push %rax; .cfi_def_cfa_offset 16; call *next_malloc(%rip); pop %rcx; ret", None),
    ("push %rax; .cfi_def_cfa_offset 16; call after; pop %rax; jmp *next_malloc(%rip)", None),
    ("nop; 1: nop; cmpl $1, always(%rip); jne 1b; jmp *next_malloc(%rip)", "branches back")])
def test_instructions_that_are_moved(entry, problem):
    result = harness.profile(harness.compile_program("own_malloc.c", f'-DENTRY="{entry}"'))
    assert result.json["complete"] == (not problem)
    assert problem in result.stderr if problem else figure(result.json, "held") == 2000


def test_without_the_command_it_runs_untouched():
    Path("lib").mkdir()
    shutil.copy(harness.LIBRARY, "lib")
    env = {**harness.preload_environment(*recorded.OUTPUTS), "LD_PRELOAD": "./lib/libmassline.so"}
    harness.run([harness.compile_program("own_new.cc")], env=env)
    said = harness.massline("recover", *recorded.recordings()).stderr
    assert "could not be run" in said and not harness.load_json("profile.json")["complete"]
