"""Children are followed, and the closing lines name the process that matters."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.recorded import MIB, ending, figure, recordings, warnings

pytestmark = pytest.mark.recorder

WAYS_TO_START = ["execvp", "execl", "execle", "fexecve", "raw", "vfork", "posix_spawn", "system",
                 "popen"]


@pytest.fixture
def children():
    return harness.compile_program("children.c")


@pytest.mark.parametrize("how", ["fork", "_Fork", "clone"])
def test_a_child_starts_from_what_it_inherited(profile_both_ways, children, how):
    result = profile_both_ways([children, "inherit", how, 3 * MIB])
    parent, (child,) = result.json, result.others
    names = ["kept_by_both", "freed_by_child", "in_child", "in_parent_later"]
    assert [figure(parent, name) for name in names] == [5 * MIB, 2 * MIB, 0, 1000]
    assert [figure(child, name) for name in names] == [5 * MIB, 0, 3 * MIB, 0]
    summary = child["summary"]
    assert (summary["inherited_bytes"], summary["peak_bytes"]) == (7 * MIB, 10 * MIB)
    assert (summary["allocations"], child["parent_pid"]) == (1, parent["pid"])
    assert ending(child) == ("exit", 3)
    recorded.assert_whole(child)
    assert not recordings(result.folder)


@pytest.mark.parametrize("mode, size, kept", [
    ("auto", 1000, 0), ("auto", MIB, 1), ("yes", 1000, 1), ("no", 1000, 1)])
@pytest.mark.parametrize("death", [[], [9]], ids=["exit", "kill"])
def test_which_forks_are_kept(profile_both_ways, children, mode, size, kept, death):
    result = profile_both_ways([children, "inherit", "fork", size, *death],
                               f"--trace-children={mode}")
    assert [(figure(child, "in_child"), ending(child)) for child in result.others] == [
        (size, ("signal", 9) if death else ("exit", 3))] * kept
    assert not recordings(result.folder)


def test_a_grandchild_inherits_from_both(profile_both_ways, children):
    result = profile_both_ways([children, "generations"])
    child, grandchild = sorted(result.others, key=lambda other: other["summary"]["peak_bytes"])
    assert [figure(grandchild, name) for name in ("kept_by_both", "in_child", "in_grandchild")] == [
        MIB, 2 * MIB, 4 * MIB]
    assert grandchild["parent_pid"] == child["pid"]
    assert f"(pid {grandchild['pid']}): peak heap 7" in result.stderr


def test_the_launcher_keeps_the_ten_largest(children):
    result = harness.profile([children, "many_children", 15])
    assert sorted(figure(child, "in_child") // MIB for child in result.others) == [*range(7, 17)]
    assert "peak heap 16.0 MiB" in result.stderr and "5 other processes left out" in result.stderr
    assert len(result.stderr.splitlines()) <= 5 and not recordings(result.folder)
    result = harness.profile([children, "many_children", 15], "--trace-children=yes")
    assert len(result.others) == 15


@pytest.mark.parametrize("wrapper", [
    ["timeout", "100"], ["sh", "-c", '"$@"; exit', "sh"],
    ["bash", "-c", 'echo "$(cd / && timeout 100 env "$@")"', "bash"]])
def test_the_closing_lines_look_through_wrappers(profile_both_ways, children, wrapper):
    result = profile_both_ways([*wrapper, children, "hold", 9 * MIB])
    server, = result.others
    assert (server["pid"], figure(server, "in_child")) == (int(result.stdout), 9 * MIB)
    if wrapper[0] != "timeout" or result.stderr:  # timeout closes stderr before it ends.
        assert f"children (pid {server['pid']}): peak heap 9.0 MiB" in result.stderr
        assert result.stderr.endswith(f"profile.json.{server['pid']}\n")


@pytest.mark.parametrize("mode", ["auto", "yes", "no"])
def test_the_first_process_is_profiled_in_its_last_image(profile_both_ways, children, mode):
    result = profile_both_ways(["env", "nice", children, "hold", 5000], f"--trace-children={mode}")
    assert result.json["command"][0] == str(children) and figure(result.json, "in_child") == 5000
    assert sorted(os.listdir(result.folder)) == ["massif.out", "profile.json"]


@pytest.mark.parametrize("how", WAYS_TO_START)
def test_every_way_to_start_a_program_is_followed(profile_both_ways, children, how):
    result = profile_both_ways([children, "start", how, children, "hold", 2 * MIB])
    child, = result.others
    assert (child["pid"], child["summary"]["peak_bytes"]) == (int(result.stdout), 2 * MIB)
    assert figure(result.json, "in_parent_later") == 2000
    recorded.assert_whole(result.json)


@pytest.mark.parametrize("how", ["execvp", "vfork", "posix_spawn"])
@pytest.mark.parametrize("mode", ["auto", "yes"])
def test_a_child_that_cannot_exec_leaves_its_parent_alone(profile_both_ways, children, how, mode):
    result = profile_both_ways([children, "start", how, "./absent", "a", "b"],
                               f"--trace-children={mode}", status=127)
    assert figure(result.json, "in_parent_later") == 2000 and ending(result.json) == ("exit", 127)
    recorded.assert_whole(result.json)


def test_a_failed_exec_changes_nothing(profile_both_ways, children):
    result = profile_both_ways([children, "fail_to_exec", "./absent"])
    assert result.json["summary"]["live_bytes"] == 3000
    recorded.assert_whole(result.json)


def test_a_vfork_child_does_not_take_its_parents_place(profile_both_ways, children):
    result = profile_both_ways([children, "vfork_in_child", "true"])
    child, = result.others
    assert (child["pid"], ending(child)) == (int(result.stdout), ("exit", 3))


@pytest.mark.parametrize("how", ["execvp", "vfork", "posix_spawn", "system"])
@pytest.mark.parametrize("option", ["--trace-children=no", "--tool=massif",
                                    "--trace-children-skip=nothing,*/print?nv",
                                    "--trace-children-skip-by-arg=MASSLINE_RUN"])
def test_children_that_are_not_followed_run_clean(children, how, option):
    command = [children, "start", how, shutil.which("printenv"), "LD_PRELOAD", "MASSLINE_RUN"]
    result = harness.profile(command, option, env={"LD_PRELOAD": "libm.so.6"}, status=1)
    assert result.stdout == "libm.so.6\n"
    assert sorted(os.listdir(result.folder)) == ["massif.out", "profile.json"]
    recorded.assert_whole(result.json)


def test_a_fork_that_leads_to_exec_touches_no_file(children):
    harness.run(["strace", "-f", "-o", "calls", "-e", "trace=openat", harness.MASSLINE, "run",
                 "bash", "-c", "for i in 1 2 3; do /bin/true; done; exit"])
    created = [line for line in Path("calls").read_text().splitlines()
               if ".rec" in line and "O_CREAT" in line]
    assert len(created) == 1


@pytest.mark.parametrize("flags", [["-m32"], ["-fsanitize=address"], ["-fsanitize=thread"],
                                   ["-static"]], ids=lambda flags: flags[0])
@pytest.mark.parametrize("how", ["execvp", "posix_spawn", "system"])
def test_a_child_that_cannot_take_the_preload_runs_as_it_would_have(profile_both_ways, children,
                                                                    flags, how):
    child = harness.compile_program("greeter.c", *flags)
    result = profile_both_ways([children, "start", how, child, "a", "b"], "-q", status=5)
    assert result.stdout == "hello\n" and result.json["complete"] and not result.others
    assert warnings(result.json) == {"lost_children": 1}
    assert len(result.stderr.splitlines()) == 1


def test_a_sanitized_child_survives_an_exec_that_no_hook_sees(children):
    child = harness.compile_program("greeter.c", "-fsanitize=address")
    result = harness.profile([children, "start", "raw", child, "a", "b"], "-q", status=5)
    assert (result.stdout, result.stderr) == ("hello\n", "")


def test_a_child_with_an_empty_environment_sees_an_empty_one(profile_both_ways):
    result = profile_both_ways(["sh", "-c", "env -i printenv; exit 0"])
    assert result.stdout == "" and warnings(result.json) == {}


def test_a_relative_preload_reaches_children_in_other_folders(children):
    env = {"LD_PRELOAD": os.path.relpath(harness.LIBRARY)}
    script = 'mkdir -p a/b; cd a/b; "$0" hold 2000000; exit'
    result = harness.profile(["sh", "-c", script, children], "-q", preload=True, env=env)
    assert result.stderr == "" and figure(result.others[0], "in_child") == 2000000


def test_a_daemon_writes_its_own_files_later(profile_both_ways, children):
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "w"):
        result = profile_both_ways([children, "daemonize"], stdin=stdin)
        assert figure(result.json, "kept_by_both") == 1000 and ending(result.json) == ("exit", 0)
        harness.wait_until(lambda: recordings(result.folder))
    harness.wait_until(lambda: not recordings(result.folder))
    daemon, = result.others
    assert figure(daemon, "in_child") == 3 * MIB and ending(daemon) == ("exit", 0)


@pytest.mark.parametrize("allocator", [[], ["-ljemalloc"]], ids=["glibc", "jemalloc"])
def test_fork_while_other_threads_allocate(profile_both_ways, allocator):
    children = harness.compile_program("children.c", *allocator)
    result = profile_both_ways([children, "fork_among_threads", 100])
    assert figure(result.json, "in_thread") == 0
    assert [(figure(child, "in_child"), figure(child, "kept_by_both"))
            for child in result.others] == [(2 * MIB, 5000)] * 5
    for path in result.folder.glob("massif.out*"):
        recorded.assert_trees_add_up(path)


def test_a_child_gets_its_file_before_its_threads_start(profile_both_ways, children):
    child, = profile_both_ways([children, "threads_in_child"]).others
    assert figure(child, "in_thread") == 4 * 50000 * 32


def profile_confined(children, how, who, *more, preload=False):
    """Anyone can enter a jail in a namespace, but only root can become another user."""
    os.makedirs("jail", exist_ok=True)
    how = how if os.geteuid() == 0 else "chroot"
    prefix = ["env", f"LD_PRELOAD={harness.LIBRARY}"] if preload else [harness.MASSLINE, "run"]
    result = harness.run(recorded.as_root(*prefix, children, "confined", how, who, *more),
                         env={"MASSLINE_OPTIONS": " ".join(recorded.OUTPUTS)})
    if preload and who != "child":
        assert "massline recover" in result.stderr
        harness.massline("recover", *recordings())
    assert not recordings()
    return harness.load_json("profile.json")


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("who", ["self", "child"])
@pytest.mark.parametrize("how", ["chroot", "setuid"])
def test_recording_goes_on_in_confinement(children, how, who, preload):
    profile = profile_confined(children, how, who, preload=preload)
    if who == "child":
        profile, = map(harness.load_json, Path().glob("profile.json.*"))
    assert figure(profile, "in_child") == 100 << 15
    recorded.assert_whole(profile)


@pytest.mark.parametrize("how", ["chroot", "setuid"])
def test_a_child_born_in_confinement_is_counted(children, how):
    assert warnings(profile_confined(children, how, "grandchild")) == {"lost_children": 1}


@pytest.mark.parametrize("preload", [False, True])
@pytest.mark.parametrize("mode, owner", [(0o1777, -1), (0o755, os.geteuid() or 65534)])
def test_a_wrapper_that_becomes_another_user(children, preload, mode, owner):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, mode)
        os.chown(folder, owner, -1)
        for path in (harness.MASSLINE, harness.LIBRARY, children):
            os.mkdir(f"{folder}/{path.parent.name}")
            shutil.copy(path, f"{folder}/{path.parent.name}")
        prefix = ["env", "LD_PRELOAD=lib/libmassline.so"] if preload else ["bin/massline", "run"]
        harness.run([*prefix, "setpriv", f"--reuid={os.geteuid() or 65534}",
                     f"{children.parent.name}/children", "hold", 5000], cwd=folder)
        assert "in_child" in harness.massline("report", cwd=folder).stdout
        profile, = map(harness.load_json, Path(folder).glob("*.json"))
        assert profile["complete"] and not recordings(folder)


def test_processes_with_one_id_in_two_namespaces(children):
    script = 'for size in 3 4; do unshare --pid --fork "$0" hold ${size}000000; done; exit'
    harness.run(recorded.as_root(harness.MASSLINE, "run", *recorded.OUTPUTS, "sh", "-c", script,
                                 children), stdout=subprocess.DEVNULL)
    others = map(harness.load_json, Path().glob("profile.json.*"))
    assert sorted(figure(other, "in_child") for other in others) == [3000000, 4000000]
