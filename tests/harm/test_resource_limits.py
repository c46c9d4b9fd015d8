"""When memory, disk or file size runs out, the program goes on and the profile says so."""
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, figure, recordings, warnings

pytestmark = pytest.mark.recorder

both_ways = pytest.mark.parametrize("preload", [False, True], ids=["launcher", "preload"])


@pytest.fixture
def out_of_room():
    return harness.compile_program("out_of_room.c")


def prefix(preload):
    options = " ".join(recorded.OUTPUTS)
    start = [f"LD_PRELOAD={harness.LIBRARY}"] if preload else [harness.MASSLINE, "run"]
    return ["env", f"MASSLINE_OPTIONS={options}", *start]


def run_under(limit, preload, *command, status=0):
    return harness.run(["bash", "-c", f'ulimit {limit}; exec "$@"', "bash", *prefix(preload),
                        *command], status=status)


@both_ways
@pytest.mark.parametrize("limit", ["-v 300000", "-d 100000", "-f 2000", "-n 16", "-s 256"])
def test_a_small_program_is_profiled_in_full(out_of_room, preload, limit):
    run_under(limit, preload, out_of_room, "many_stacks", 8)
    profile = harness.load_json("profile.json")
    assert figure(profile, "leaf", "allocations") == 256
    recorded.assert_whole(profile)


@both_ways
@pytest.mark.parametrize("size, tipped", [(200 * MIB, False), (MIB, True), (64, True)])
def test_the_request_that_a_program_dies_of(preload, size, tipped):
    program = harness.compile_program("operators.cc")
    result = run_under("-v 300000", preload, program, "starve", size, status=-signal.SIGABRT)
    said = harness.massline("recover", *recordings()).stderr if preload else result.stderr
    profile = harness.load_json("profile.json")
    failure = profile["failures"]["first"]
    assert (failure["size_bytes"], failure["limit_bytes"]) == (size, 300000 * 1024)
    assert "last_request" in str(failure["calls"]) and failure["live_bytes"] > 150 * MIB
    assert failure["tipped_by_massline"] == ("tipped it over" in said) == tipped
    assert said.index("allocation failed") < said.index("in last_request") < said.index("peak heap")
    report = harness.massline("report", "profile.json").stdout
    assert report.index("last_request") < report.index("|" if "|" in report else "\u2502")


def assert_stopped(cause, path="profile.json"):
    profile = harness.load_json(path)
    assert not profile["complete"] and figure(profile, "early") >= 5000
    assert warnings(profile) == {"recording_stopped": 1}
    assert cause in profile["warnings"][0]["message"]


@both_ways
def test_no_more_memory(out_of_room, preload):
    result = harness.run([*prefix(preload), out_of_room, "no_room"])
    assert result.stdout == "done\n" and "INCOMPLETE" in result.stderr
    assert_stopped("ulimit -v")
    harness.massline("check", "--max-peak=1G", "profile.json", status=2)


@both_ways
def test_the_limit_on_file_size(out_of_room, preload):
    assert run_under("-f 1000", preload, out_of_room, "many_stacks", 16).stdout == "done\n"
    assert_stopped("ulimit -f")


@both_ways
@pytest.mark.parametrize("limit", ["-f 0", "-f 8", "-f 40", "-f 100", "-v 22000", "-v 30000"])
def test_hardly_any_room_at_all(out_of_room, preload, limit):
    result = run_under(limit, preload, out_of_room, "many_stacks", 12)
    assert result.stdout == "done\n"
    if os.path.exists("profile.json") and harness.load_json("profile.json")["complete"]:
        assert figure(harness.load_json("profile.json"), "leaf", "allocations") == 1 << 12
    else:
        assert any(word in result.stderr for word in ("INCOMPLETE", "unprofiled", "recover"))


def on_small_disk(size, script, *words):
    os.mkdir("disk")
    return harness.run(recorded.as_root(
        "sh", "-ec", f"mount -t tmpfs -o size={size} tmpfs disk; {script}", "sh", *words))


def recording_in(folder, preload):
    return [f"{word} --recording-dir={folder}" if "OPTIONS" in str(word) else word
            for word in prefix(preload)]


@both_ways
def test_the_recordings_disk_fills_up(out_of_room, preload):
    words = recording_in("disk", preload)
    assert on_small_disk("512k", '"$@"', *words, out_of_room, "many_stacks", 16).stdout == "done\n"
    assert_stopped("disk was full")
    assert not recordings()


@both_ways
def test_a_full_disk_keeps_the_recordings_for_later(out_of_room, preload):
    script = f'''cd disk; "$@"
        for file in *.rec; do
            "{harness.MASSLINE}" recover --massif-out-file=none --json-out-file=../%p.json $file
        done'''
    result = on_small_disk("1m", script, *recording_in(".", preload), out_of_room, "in_child", 16)
    assert result.stdout == "done\n" and "the recording is kept" in result.stderr
    child, = [path for path in Path().glob("*.json") if figure(harness.load_json(path), "early")]
    assert_stopped("disk was full", child)


@both_ways
def test_a_disk_that_is_full_from_the_start(out_of_room, preload):
    result = on_small_disk("8k", 'cd disk; head -c 8192 /dev/zero >filler; "$@"; ls',
                           *recording_in(".", preload), out_of_room, "many_stacks", 4)
    assert result.stdout == "done\nfiller\n" and "No space left" in result.stderr


@pytest.mark.parametrize("flags, cause, remedy", [
    ("-static", "statically linked", "dynamically"), ("-static-pie", "statically linked", "link"),
    ("-m32", "32-bit", "build it"), ("-fsanitize=address", "sanitizer", "without -fsanitize"),
    ("-fsanitize=thread", "sanitizer", "without -fsanitize")])
def test_a_program_that_cannot_be_profiled_is_refused(flags, cause, remedy):
    result = harness.massline("run", harness.compile_program("greeter.c", flags), status=125)
    assert cause in result.stderr and remedy in result.stderr
    assert (result.stdout, result.stderr.count("\n"), os.listdir()) == ("", 1, [])


def test_a_set_id_program_is_refused():
    program = shutil.which("chage", path="/usr/bin")  # Set-group-ID, to a group of its own.
    assert "set-group-ID" in harness.massline("run", program, "--help", status=125).stderr


def run_beside_capable_greeter(capabilities, command, status):
    """Returns what a user's `massline run` printed, and the profile if it left one."""
    # Others than root can grant them only in a namespace, and then need a second one to be no root.
    as_user = ("setpriv --reuid=65534" if os.geteuid() == 0
               else "unshare --map-user=1 --map-group=1")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chmod(folder, 0o1777)
        for path in (harness.MASSLINE, harness.LIBRARY):
            os.mkdir(f"{folder}/{path.parent.name}")
            shutil.copy(path, f"{folder}/{path.parent.name}")
        shutil.copy(harness.compile_program("greeter.c"), folder)
        Path(folder, "script").write_text(f"#!{folder}/greeter\n")
        Path(folder, "script").chmod(0o755)
        script = (f"/usr/sbin/setcap cap_net_raw={capabilities} greeter && "
                  f"{as_user} bin/massline run --json-out-file=m.json {command}")
        result = harness.run(recorded.as_root("sh", "-c", script), cwd=folder, status=status)
        profile = Path(folder, "m.json")
        return result.stderr, json.loads(profile.read_text()) if profile.exists() else None


@pytest.mark.parametrize("capabilities, program, status", [
    ("ep", "./greeter", 125), ("p", "./greeter", 125), ("i", "./greeter", 5),
    ("ep", "./script", 125)])
def test_a_program_with_file_capabilities_is_refused(capabilities, program, status):
    said, _ = run_beside_capable_greeter(capabilities, program, status)
    assert ("file capabilities" in said) == (status == 125)


def test_a_child_with_file_capabilities_gives_a_warning():
    _, profile = run_beside_capable_greeter(
        "ep", "--trace-children=yes sh -c './greeter; exit $?'", 5)
    assert warnings(profile) == {"lost_children": 1}


def test_a_wrapper_that_becomes_a_static_program_is_incomplete():
    result = harness.profile(["env", harness.compile_program("greeter.c", "-static")], status=5)
    assert not result.json["complete"] and warnings(result.json) == {"exec_not_followed": 1}


@pytest.mark.parametrize("flags", [["-fsanitize=address"], ["-fsanitize=thread"],
                                   ["-fsanitize=leak"], ["-fsanitize=address", "-static-libasan"]],
                         ids=" ".join)
def test_a_sanitized_program_under_a_bare_preload(flags):
    program = harness.compile_program("greeter.c", *flags)
    result = harness.run([program], env=harness.preload_environment(), status=5)
    assert result.stdout == "hello\n" and "without -fsanitize" in result.stderr
    assert not any(harness.load_json(path)["complete"] for path in Path().glob("*.json"))
