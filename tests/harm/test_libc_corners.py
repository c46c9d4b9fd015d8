"""The program behaves as it does without massline, and its figures stay its own."""
import errno
import os
import platform
import re
import signal
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure, own_rss

pytestmark = pytest.mark.recorder

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is written for x86-64")
MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT = 1, 2, 4


@pytest.fixture
def libc_corners():
    return harness.compile_program("libc_corners.c", "-Wl,-z,now")


def calls(profile, function):
    return [figure(profile, function, measure)
            for measure in ("allocations", "frees", "live_bytes")]


def test_a_workers_first_call_is_made_by_its_vfork_child(profile_both_ways, libc_corners):
    result = profile_both_ways([libc_corners, "vfork_child_calls_first"], "--trace-children=yes")
    (worker,) = result.others
    assert calls(worker, "in_worker") == [400000, 400000, 0]
    recorded.assert_whole(worker)


def test_threads_that_libc_starts_in_a_child_that_has_no_file(profile_both_ways, libc_corners):
    result = profile_both_ways([libc_corners, "timer_threads"])
    made = dict(map(int, line.split()) for line in result.stdout.splitlines())
    assert len(result.others) == len(made) == 5
    for child in result.others:
        assert calls(child, "in_timer") == [20000, 0, 2000000]
        assert calls(child, "in_worker") == [made[child["pid"]]] * 2 + [0]
        recorded.assert_whole(child)


@x86_only
@pytest.mark.parametrize("option", ["--sample=no", "--sample=64"])
def test_a_fork_at_every_instruction_of_malloc_and_free(libc_corners, option):
    # A sampled peak otherwise moves in steps, which are larger than this whole heap.
    exactly = [] if option == "--sample=no" else ["--peak-inaccuracy=0"]
    result = harness.profile([libc_corners, "fork_everywhere"], option, *exactly)
    assert int(result.stdout) > 200 and figure(result.json, "in_worker", "allocations") == 0
    assert figure(result.json, "stepped") == 0
    if option == "--sample=no":
        assert result.json["summary"]["allocations"] == 2001
        assert calls(result.json, "stepped") == [2000, 2000, 0]
    assert result.json["summary"]["peak_bytes"] == 5000
    recorded.assert_whole(result.json)


@x86_only
def test_a_filter_that_no_hook_sees():
    profile = harness.profile(harness.compile_program("hidden_filter.c", "-Wl,-z,now")).json
    assert calls(profile, "in_worker") == [200000, 200000, 0]


@pytest.mark.parametrize("filtered", [[], ["filtered"]])
def test_ended_threads_leave_nothing_behind_in_a_service(libc_corners, filtered):
    profile = harness.profile([libc_corners, "thread_for_each_request", *filtered]).json
    assert calls(profile, "in_worker") == [5000, 5000, 0] and own_rss(profile) < 3 * MIB
    assert (profile["threads"][1]["name"] == "libc_corners") == (not filtered)


def limited_to(kib):
    """Runs a command with that limit on locked memory, and no privilege that lifts it."""
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    return [*unprivileged, "prlimit", f"--memlock={kib << 10}"]


@pytest.mark.parametrize("flags", [MCL_CURRENT, MCL_FUTURE, MCL_CURRENT | MCL_FUTURE,
                                   MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT])
def test_mlockall_locks_what_it_would_have(profile_both_ways, libc_corners, flags):
    command = [*limited_to(6144), libc_corners, "lock_memory", flags]
    result = profile_both_ways(command)
    native, profiled = (list(map(int, run.stdout.split()))
                        for run in (harness.run(command), result))
    assert profiled == pytest.approx(native, abs=150)
    assert figure(result.json, "in_worker") == 1000000
    recorded.assert_whole(result.json)


def test_mlockall_fails_where_it_would_have(libc_corners):
    command = [*limited_to(1024), libc_corners, "lock_memory", MCL_CURRENT]
    harness.run(command, status=errno.ENOMEM)
    recorded.assert_whole(harness.profile(command, status=errno.ENOMEM).json)


def test_mlockall_with_no_list_of_mappings_names_the_limit_that_would_do(libc_corners):
    def attempt(kib, **options):
        hiding = ["sh", "-c", 'mount -t tmpfs none /proc/$$/task && exec "$@"', "sh"]
        command = [*limited_to(kib), libc_corners, "lock_memory", MCL_CURRENT]
        harness.run(recorded.as_root(harness.MASSLINE, "run", *recorded.OUTPUTS, *hiding, *command),
                    **options)
        return harness.load_json("profile.json")

    (warning,) = attempt(6144, status=errno.ENOMEM)["warnings"]
    assert warning["code"] == "mlockall_failed"
    assert 6144 < int(re.search(r"ulimit -l (\d+)", warning["message"])[1]) < 64 << 10


def instructions_of_a_dlclose(command):
    """The least of all calls, since a snapshot that is due by the clock may fall into any."""
    library = Path("libmassline.so").absolute()  # Valgrind 3.19 gives up on clang's DWARF 5.
    harness.run(["objcopy", "--strip-debug", harness.LIBRARY, library])
    env = harness.preload_environment("--json-out-file=none", "--massif-out-file=none")
    settings = [f"{name}={value}" for name, value in {**env, "LD_PRELOAD": library}.items()]
    pid = harness.run(["valgrind", "--tool=callgrind", "--trace-children=yes",
                       "--trace-children-skip=*/massline", "--compress-strings=no",
                       "--toggle-collect=dlclose", "--dump-before=dlopen*", "env", *settings,
                       *command]).pid
    totals = [int(re.search(r"^totals: (\d+)", dump.read_text(), re.M)[1])
              for dump in Path().glob(f"callgrind.out.{pid}.*")]
    return min(filter(None, totals))


def test_dlclose_costs_the_same_however_much_else_is_loaded(libc_corners):
    plugin = harness.compile_program("loader_plugin.c", "-shared", "-fPIC", "-DNAME=in_plugin")

    def each(*others):
        return instructions_of_a_dlclose([libc_corners, "reload", 30, plugin, *others])

    assert 0 < each("libstdc++.so.6", "libdw.so.1") < 2 * each()


def test_glibcs_checking_allocator_still_checks(profile_both_ways, libc_corners):
    bare = profile_both_ways.keywords["preload"]
    env = {"MALLOC_CHECK_": 3,
           "LD_PRELOAD": (f"{harness.LIBRARY}:" if bare else "") + "libc_malloc_debug.so.0"}
    harness.profile([libc_corners, "overrun"])
    result = recorded.profile_to_the_end([libc_corners, "overrun"], preload=bare, env=env,
                                         status=-signal.SIGABRT)
    assert figure(result.json, "in_worker", "allocations") == 1
    assert result.json["allocator"] == "glibc"


@x86_only
@pytest.mark.parametrize("flags, said", [([], f"{errno.ENOEXEC}\n"), (["-DOLDEST"], "ran\n0\n")])
def test_a_hook_forwards_to_the_version_that_the_program_asked_for(profile_both_ways, flags, said):
    script = Path("script").absolute()
    script.write_text("echo ran\n")
    script.chmod(0o755)
    command = [harness.compile_program("spawn_version.c", *flags), script]
    assert profile_both_ways(command).stdout == harness.run(command).stdout == said


def test_a_program_that_replaces_only_malloc_and_free():
    Path("bump.c").write_text("""
        #include <dlfcn.h>
        #include <stddef.h>
        static char arena[9 << 20];
        static size_t used;
        void *malloc(size_t size) { return arena + (used += size) - size; }
        void free(void *block) {}
        int main(void) { return !malloc(5 << 20) || dlerror(); }""")
    harness.run(["gcc", "bump.c", "-o", "bump"])
    harness.profile(["./bump"])
