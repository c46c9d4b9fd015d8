"""massline attach: the figures are those of a run, and the program notices nothing."""
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import recorded, views
from harness.attaching import (WAITING_SOURCE, assert_refused, attach_briefly, attached, children,
                               do_a_round, finish, scenario, traces, unprofiled)
from harness.recorded import MIB, figure, warnings

pytestmark = pytest.mark.recorder

MEASURES = ("live_bytes", "live_blocks", "allocations", "allocated_bytes", "frees")
MUNMAP, MREMAP, GETPID, MOUNT, RESTART_SYSCALL = 11, 25, 39, 165, 219
OPENAT, MEMFD_CREATE = 257, 319


def figures(profile):
    return {(name, measure): figure(profile, name, measure) for measure in MEASURES
            for name in ("kept", "passing", "in_thread")}


def mapped_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmSize:")[1].split()[0])


@pytest.mark.parametrize("flags", [(), ("-ljemalloc",), ("-ltcmalloc_minimal",), ("-lmimalloc",),
                                   ("-no-pie", "-fno-pie"), ("-l:libjemalloc_pic.a", "-lm"),
                                   ("-l:libtcmalloc_minimal.a", "-lstdc++", "-lm")])
def test_between_two_marks_the_figures_are_a_runs(flags):
    command = scenario("marks", flags=flags)
    run = harness.profile(command, input="x").json
    with unprofiled(command) as process:
        for _ in range(2):
            with attached(process.target) as attach:
                do_a_round(process)
            assert figures(attach.json) == figures(run)
            assert figure(attach.json, "kept") == 1499500
            assert figure(attach.json, "before", "allocations") == 0
            assert attach.json["allocator"] == run["allocator"]
            assert attach.json["complete"] and warnings(attach.json) == {}
            assert attach.json["ended"]["how"] == "running"
            assert any("libz" in (entry["module"] or "") for entry in attach.json["functions"])
        finish(process)


@pytest.mark.parametrize("state", ["crowded", "headless"])
def test_a_program_in_an_awkward_state(state):
    with unprofiled(scenario(state)) as process:
        with attached(process.target) as attach:
            do_a_round(process)
        finish(process)
    assert figure(attach.json, "kept") == 1499500


def test_cxx():
    with unprofiled([harness.compile_program("linked.cc", "-ltcmalloc_minimal"), "wait"]) \
            as process:
        with attached(process.target) as attach:
            do_a_round(process)
        assert figure(attach.json, "make_tiles") == 32 * MIB
        finish(process)


def test_the_report_says_that_it_began_late():
    with unprofiled(scenario("marks")) as process:
        with attached(process.target) as attach:
            do_a_round(process)
            assert "kept" in harness.massline("top", "--once", process.target).stdout
            harness.massline("snapshot", "--json-out-file=now.json", process.target)
    assert figure(harness.load_json("now.json"), "kept") == 1499500
    assert attach.json["summary"]["attached_anonymous_bytes"] > 8 * MIB
    assert "began late" in views.report("profile.json") and not recorded.recordings()


def test_sampling():
    with unprofiled(scenario("marks")) as process:
        with attached(process.target, "--sample=4KiB") as attach:
            do_a_round(process)
        finish(process)
    assert figure(attach.json, "kept") == pytest.approx(1499500, rel=0.3)


def test_the_program_is_left_as_it_was():
    with unprofiled(scenario("marks")) as process:
        do_a_round(process)
        before = traces(process.target)
        attach_briefly(process.target)
        size = mapped_kib(process.target)
        with attached(process.target):
            assert traces(process.target) != before
        assert traces(process.target) == before and mapped_kib(process.target) == size
        finish(process)


def test_it_ends_with_the_program():
    with unprofiled(scenario("marks")) as process, attached(process.target) as attach:
        do_a_round(process)
        finish(process)
        attach.wait(60)
    assert figure(attach.json, "kept") == 1499500 and attach.json["ended"]["status"] == 0
    assert "has ended" in attach.said and warnings(attach.json) == {}


def test_it_ends_at_an_exec():
    with unprofiled(["sh", "-c", "echo $$; read line; exec cat"]) as process:
        with attached(process.target) as attach:
            print(file=process.stdin, flush=True)
            attach.wait(60)
        assert "replaced_by_exec" in warnings(attach.json) and "/cat'" in attach.said
        attach_briefly(process.target)
        finish(process)


def test_a_busy_program_loses_nothing():
    with unprofiled(scenario("busy")) as process:
        for _ in range(40):
            with attached(process.target):
                for _ in range(10):
                    os.kill(process.target, signal.SIGRTMIN)
        assert finish(process) == "400\n"


@pytest.mark.parametrize("words, flags", [("registers", ()), ("filling", ()),
                                          ("filling", ("-fno-plt",))])
def test_registers_are_restored(words, flags):
    with unprofiled(scenario(words, flags=flags)) as process:
        for _ in range(3):
            attach_briefly(process.target)
        process.terminate()
        assert process.wait(60) == 0


@pytest.mark.parametrize("call", ["epoll", "poll", "sleep"])
def test_a_wait_keeps_its_time_out(call):
    with unprofiled(scenario("waits", call)) as process:
        harness.wait_until(lambda: (attach_briefly(process.target, status=None),
                                    process.poll())[1] is not None, "the wait's end")
        assert process.returncode == 0


def test_recover_after_sigkill():
    with unprofiled(scenario("marks")) as process:
        do_a_round(process)  # Its first thread makes glibc set a handler.
        before = traces(process.target)
        with attached(process.target) as attach:
            do_a_round(process)
            os.killpg(attach.pid, signal.SIGKILL)
            attach.wait()
        harness.massline("recover", *recorded.recordings())
        assert figure(harness.load_json("profile.json"), "kept") == 1499500
        harness.wait_until(lambda: traces(process.target) == before, "the detach")
        do_a_round(process)
        finish(process)


def test_a_thread_in_a_remote_call_restores_itself():
    """Even the tracer is killed, while the thread is in the loader."""
    chance = random.Random(1)
    for _ in range(5):
        with unprofiled(scenario("registers")) as process:
            with harness.started([harness.MASSLINE, "attach", process.target],
                                 stderr=subprocess.DEVNULL) as command:
                while "memfd" not in Path(f"/proc/{process.target}/maps").read_text():
                    assert command.poll() is None
                time.sleep(chance.random() / 2000)
                os.kill(int(children(command)[0]), signal.SIGKILL)
                command.terminate()
                command.wait(60)
            attach_briefly(process.target)
            process.terminate()
            assert process.wait(60) == 0


def test_a_process_in_a_container():
    """It has its own pids and mounts, and its program lies where the host has nothing."""
    Path("inside").mkdir()
    script = (f"mount -t tmpfs none inside && cp {scenario()[0]} inside/app && "
              f"mount -t tmpfs none {harness.BUILD} && exec inside/app marks")
    with unprofiled(recorded.as_root("--pid", "--fork", "--mount-proc", "sh", "-c", script)) \
            as process:
        assert process.target == 1
        do_a_round(process)
        pid, = children(process)
        before = traces(pid)
        with attached(pid) as attach:
            do_a_round(process)
            harness.massline("snapshot", "--json-out-file=now.json", pid)
        assert traces(pid) == before
        finish(process)
    assert figure(attach.json, "kept") == figure(harness.load_json("now.json"), "kept") == 1499500
    assert attach.json["pid"] == int(pid)


@pytest.mark.parametrize("words, flags, cause", [
    (["handler"], (), "safe place"), (["handler"], ("-static",), "statically linked"),
    (["filtered", MEMFD_CREATE, "kill"], (), "seccomp")])
def test_refusals(words, flags, cause):
    with unprofiled(scenario(*words, flags=flags)) as process:
        assert_refused(process, cause)
        finish(process)
    assert not recorded.recordings()


def test_filters_that_cannot_kill():
    with unprofiled(scenario("filtered", MOUNT, "kill")) as process:
        attach_briefly(process.target, status=0 if os.geteuid() == 0 else 1)
        finish(process)
    with unprofiled(scenario("filtered", MEMFD_CREATE, "fail")) as process:
        attach_briefly(process.target, status=1)
        finish(process)


def test_as_many_filters_are_not_the_same_filters():
    def attach_under_filter(pid, *options, status):
        return harness.run([*scenario("filtered_exec", MOUNT, "kill"), harness.MASSLINE, "attach",
                            "--duration=0", *recorded.OUTPUTS, *options, pid], status=status).stderr

    with unprofiled(scenario("filtered", MEMFD_CREATE, "kill")) as process:
        assert "seccomp" in attach_under_filter(process.target, status=1)
        finish(process)
    with unprofiled(scenario("filtered", MOUNT, "kill")) as process:
        attach_under_filter(process.target, "--same-seccomp=yes", status=0)
        finish(process)
    with unprofiled(scenario("filtered", MEMFD_CREATE, "kill")) as process:
        said = attach_under_filter(process.target, "--same-seccomp=yes", status=1)
        assert "was killed by SIGSYS while massline was attaching" in said


@pytest.mark.parametrize("function, calls, gives_tables_back", [
    ("prctl", [OPENAT, MREMAP, RESTART_SYSCALL], True), ("syscall", [OPENAT, MREMAP], True),
    ("prctl", [GETPID, OPENAT], False), ("syscall", [MUNMAP], False)])
def test_a_filter_that_is_installed_meanwhile(function, calls, gives_tables_back):
    with unprofiled(scenario("filtered_later", function, *calls)) as process:
        with harness.started([harness.MASSLINE, "attach", *recorded.OUTPUTS, process.target],
                             stderr=subprocess.PIPE, text=True) as attach:
            assert "attached to process" in attach.stderr.readline()
            do_a_round(process)
            attach.terminate()
            said = attach.communicate(timeout=60)[1]
        finish(process)
    if gives_tables_back and os.geteuid() == 0:
        assert attach.returncode == 0, said
        assert figure(harness.load_json("profile.json"), "kept") == 200000 * 16
    else:
        assert attach.returncode == 1 and "tables stay" in said


@pytest.mark.parametrize("state", ["taken", "pending"])
def test_the_loaders_last_error_is_kept(state):
    with unprofiled(scenario("loader_error", state)) as process:
        attach_briefly(process.target)
        attach_briefly(process.target)
        finish(process)


def test_a_request_to_cancel_stays_pending():
    with unprofiled(scenario("being_cancelled")) as process:
        attach_briefly(process.target)
        assert finish(process) == "alive\n"


@pytest.mark.parametrize("limit, size", [(resource.RLIMIT_DATA, 4 * MIB),
                                         (resource.RLIMIT_AS, 16 * MIB)])
def test_a_program_near_its_limit_is_left_alone(limit, size):
    with unprofiled(scenario("limited", limit, size)) as process:
        assert_refused(process, "limit on memory")
        finish(process)


def test_a_start_that_fails_takes_the_library_out_again():
    with unprofiled(scenario("limited", resource.RLIMIT_FSIZE, 1)) as process:
        size = mapped_kib(process.target)
        assert "could not start a recording" in attach_briefly(process.target, status=1).stderr
        maps = Path(f"/proc/{process.target}/maps").read_text()
        assert "massline" not in maps.replace(str(scenario()[0]), "") and "libunwind" not in maps
        assert mapped_kib(process.target) < size + 512
        resource.prlimit(process.target, resource.RLIMIT_FSIZE,
                         resource.getrlimit(resource.RLIMIT_FSIZE))
        attach_briefly(process.target)
        finish(process)


def test_refusals_by_state():
    with unprofiled(scenario("marks")) as process:
        with attached(process.target):
            assert_refused(process, "already being profiled")
        process.send_signal(signal.SIGSTOP)
        harness.wait_until(lambda: recorded.process_state(process.target) == "T")
        assert_refused(process, "stopped")
    with recorded.running(scenario("marks")) as process:
        assert_refused(process, "already being profiled")
    with unprofiled(["strace", "-o/dev/null", *scenario("marks")]) as process:
        assert_refused(process, "already being traced")
    assert "no process" in attach_briefly(2 ** 22 + 1, status=1).stderr


@pytest.mark.parametrize("option", ["--stacks", "--trace-children"])
def test_options_that_need_the_start(option):
    assert option in attach_briefly(2 ** 22 + 1, f"{option}=yes", status=2).stderr
    assert option not in harness.massline("attach", "--help").stdout


def test_a_duration_is_in_seconds():
    assert "number of seconds" in attach_briefly(2 ** 22 + 1, "--duration=5%", status=2).stderr
    assert "no process" in attach_briefly(2 ** 22 + 1, "--duration=5s", status=1).stderr


def test_a_stopped_program_stays_stopped():
    with unprofiled(scenario("marks")) as process:
        with attached(process.target):
            process.send_signal(signal.SIGSTOP)
            harness.wait_until(lambda: recorded.process_state(process.target) == "T")
        harness.wait_until(lambda: recorded.process_state(process.target) == "T")
        process.send_signal(signal.SIGCONT)
        do_a_round(process)
        finish(process)


def test_a_32_bit_program_is_refused():
    Path("main.c").write_text(WAITING_SOURCE)
    harness.run(["gcc", "-m32", "main.c"])
    with unprofiled(["./a.out"]) as process:
        assert_refused(process, "32-bit")
        finish(process)


def test_no_permission():
    with unprofiled(scenario("marks")) as process:
        said = harness.run(["unshare", "--user", harness.MASSLINE, "attach", "--duration=0",
                            "--massif-out-file=none", "--json-out-file=none", process.target],
                           status=1).stderr
        assert "no permission" in said and "hint: " in said
