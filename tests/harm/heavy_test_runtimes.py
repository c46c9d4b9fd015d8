"""Programs that bring their own runtime or allocator, or that trace others."""
import os
import shutil
import signal
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure


def assert_same(profile, command, *options):
    os.mkdir("native")
    os.mkdir("profiled")
    native = harness.run(command, cwd="native", status=None)
    result = profile(command, *options, cwd="profiled", status=native.returncode)
    assert native.stdout and result.stdout == native.stdout
    others = [line for line in result.stderr.splitlines()
              if not line.startswith("massline: ") and "massline report" not in line]
    assert others == native.stderr.splitlines()
    return result


def test_gdb_debugs_a_child(profile_both_ways):
    greeter = harness.compile_program("greeter.c", "-O0")
    commands = ["break main", "run", "next", "print (int)strlen(greeting)", "kill"]
    result = assert_same(profile_both_ways, [
        "sh", "-c", '"$@" | grep -v process', "sh", "gdb", "-nx", "-batch",
        *(f"-ex={command}" for command in commands), greeter])
    assert "$1 = 5" in result.stdout and any("gdb" in other["command"] for other in result.others)


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "program"
    harness.run(["go", "build", "-o", program, harness.source("calls_malloc.go")],
                env={"CGO_ENABLED": 1, "GOFLAGS": None, "GOPROXY": "off"})
    return program


def test_go_with_cgo(profile_both_ways, go_program):
    result = assert_same(profile_both_ways, [go_program])
    if recorded.recordings(result.folder):  # Go ends with a bare system call.
        harness.massline("recover", *recorded.recordings(result.folder))
    assert figure(result.json, "from_go") == 16000
    assert figure(result.json, "from_go", "allocations") == 16016


@pytest.mark.parametrize("sanitizer", ["address", "memory", "thread"])
def test_clangs_sanitizers(sanitizer):
    program = harness.compile_program("greeter.c", f"-fsanitize={sanitizer}", compiler="clang")
    assert "sanitizer" in harness.massline("run", program, status=125).stderr
    result = harness.run([program], env=harness.preload_environment(), status=5)
    assert result.stdout == "hello\n" and "-fsanitize" in result.stderr and not os.listdir()


def redis(*words):
    return harness.run(["redis-cli", "-s", "socket", *words], status=None).stdout


def redis_figure(name):
    return dict(line.split(":", 1) for line in redis("info").splitlines() if ":" in line)[name]


@pytest.mark.parametrize("preload", [False, True])
def test_redis_serves_saves_and_is_killed(preload):
    server = ["sh", "-c", 'echo $$; exec "$@"', "sh", shutil.which("redis-server"), "--port", 0,
              "--unixsocket", "socket", "--save", "", "--logfile", "log"]
    with recorded.running(server, "--trace-children=yes", preload=preload) as process:
        harness.wait_until(lambda: "PONG" in redis("ping"))
        harness.run(["redis-benchmark", "-s", "socket", "-q", "-t", "set,get", "-n", 100000,
                     "-r", 100000, "-d", 200, "-P", 50])
        redis("bgsave")
        harness.wait_until(lambda: redis_figure("rdb_bgsave_in_progress") == "0")
        assert redis_figure("rdb_last_bgsave_status") == "ok"
        used = int(redis_figure("used_memory"))
        os.kill(process.target, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
    if preload:
        harness.massline("recover", *recorded.recordings())
    parent = harness.load_json("profile.json")
    child, = map(harness.load_json, Path().glob("profile.json.*"))
    for path in Path().glob("massif.out*"):
        recorded.assert_trees_add_up(path)
        harness.run(["ms_print", path])
    assert parent["complete"] and child["complete"] and parent["allocator"] == "jemalloc"

    # Redis counts jemalloc's size classes, at most a quarter above what it asked for, and leaves
    # out what its libraries and Lua allocate.
    heap = parent["summary"]["live_bytes"]
    print(f"massline: {heap}, used_memory: {used}")
    assert used > 15 * MIB and heap - MIB < used < 1.25 * heap
    assert abs(child["summary"]["inherited_bytes"] - heap) < 2 * MIB
    assert abs(parent["snapshots"][-1]["allocator_allocated_bytes"] - used) < 3 * MIB
