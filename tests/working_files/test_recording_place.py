"""Recordings stay out of the program's way, and are found again."""
import os
import signal
import stat
from pathlib import Path

import pytest

import harness
from harness import attaching, recorded
from harness.recorded import MIB, recordings, running

both_ways = pytest.mark.parametrize("preload", [False, True])


def lingering():
    return [harness.compile_program("deaths.c"), "linger"]


def profiled(command, *options, preload):
    if not preload:
        return [harness.MASSLINE, "run", *options, *command]
    settings = harness.preload_environment(*options)
    return ["env", *(f"{name}={value}" for name, value in settings.items()), *command]


def with_own_var_tmp(script):
    """Runs it with "massline" on the path: a copy, since the build may lie in the real /var/tmp."""
    setup = '''exec 3<"$0" 4<"$1"; mount -t tmpfs tmpfs /var/tmp; mkdir /var/tmp/bin /var/tmp/lib
        cat <&3 >/var/tmp/bin/massline; cat <&4 >/var/tmp/lib/libmassline.so
        chmod +x /var/tmp/bin/massline; PATH=/var/tmp/bin:$PATH; '''
    command = recorded.as_root("sh", "-ec", setup + script, harness.MASSLINE, harness.LIBRARY)
    return harness.run(command).stdout


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@both_ways
@pytest.mark.parametrize("option", ["-q", "--json-out-file={here}/j", "--massif-out-file=out/m",
                                    "--recording-dir={elsewhere}", "--leak-check=yes"])
def test_the_program_finds_nothing_in_its_folder(option, preload, tmp_path_factory):
    os.mkdir("out")
    option = option.format(here=Path.cwd(), elsewhere=tmp_path_factory.mktemp("elsewhere"))
    assert harness.run(profiled(["find"], option, preload=preload)).stdout == ".\n./out\n"
    assert not os.listdir(recorded.private_folder()) and mode(recorded.private_folder()) == 0o700


@both_ways
def test_nor_the_files_of_a_child_that_has_ended(preload):
    script = "dd if=/dev/zero of=/dev/null bs=4M count=1; find"
    assert harness.run(profiled(["sh", "-c", script + "; true"], preload=preload)).stdout == ".\n"
    assert len(list(Path().glob("massline.*.json"))) == 2
    assert not os.listdir(recorded.private_folder())


def test_nor_if_its_temporary_folder_lies_there():
    os.mkdir("tmp")
    found = with_own_var_tmp("TMPDIR=$PWD/tmp massline run find . /var/tmp/massline-0 -type f")
    assert found.startswith("/var/tmp/massline-0/massline.") and found.count("\n") == 1


@pytest.mark.parametrize("options", [[], ["--recording-dir=../elsewhere"]])
@pytest.mark.parametrize("command", [["report"], ["recover"], ["recover", "massline.*.rec"]])
def test_a_killed_run_is_finished_from_its_folder_alone(options, command):
    for folder in ("work", "other", "elsewhere"):
        os.mkdir(folder)
    with running(lingering(), *options, preload=True, cwd="work") as process:
        process.kill()
        process.wait()
    harness.massline(*command, cwd="other", status=None)
    assert not os.listdir("work") and not os.listdir("other")
    harness.massline(*command, cwd="work")
    assert harness.load_json("work/profile.json")["summary"]["live_bytes"] == 3 * MIB
    assert not os.listdir(recorded.private_folder()) and not os.listdir("elsewhere")


def test_recover_says_that_it_found_nothing():
    assert "no recording is waiting" in harness.massline("recover", status=1).stderr


@pytest.mark.parametrize("working_folder", ["/", ".", "volume"])
def test_a_recording_on_a_volume_outlasts_its_container(working_folder):
    volume = Path("volume").resolve()
    volume.mkdir()
    script = 'mount -t tmpfs tmpfs "$TMPDIR"; mount --bind volume volume; cd "$0"; exec "$@"'
    service = profiled(["sh", "-c", "kill -KILL $$"], f"--massif-out-file={volume}/massif.out.%p",
                       preload=True)
    harness.run(recorded.as_root("sh", "-ec", script, working_folder, *service),
                status=-signal.SIGKILL)
    assert "recovered the profile of sh" in harness.massline("report", cwd=volume).stderr
    assert not recordings(volume)


def test_a_file_system_that_is_not_known_to_be_safe_gets_no_recording():
    """ramfs stands in for Btrfs and ZFS, both as the output folder and as $TMPDIR."""
    for folder in ("work", "unsafe"):
        os.mkdir(folder)
    mapped = with_own_var_tmp('''mount -t ramfs -o mode=755 ramfs unsafe
        export TMPDIR=$PWD/unsafe; cd work
        massline run --massif-out-file=../unsafe/m grep -o "/.*rec$" /proc/self/maps''')
    assert mapped.startswith("/var/tmp/massline-0/")


def test_snapshot_finds_a_recording_in_a_private_tmp():
    private_tmp = recorded.as_root("sh", "-ec", 'mount -t tmpfs tmpfs "$TMPDIR"; exec "$@"', "sh")
    with running(lingering(), before=private_tmp) as process:
        assert not recordings()
        harness.massline("snapshot", "--json-out-file=now.json", process.target)
    assert harness.load_json("now.json")["summary"]["live_bytes"] == 3 * MIB


def test_a_link_at_the_private_folders_name_is_not_followed():
    for folder in ("work", "trap"):
        os.mkdir(folder, 0o700)
    recorded.private_folder().symlink_to(Path("trap").resolve())
    with running(lingering(), preload=True, cwd="work") as process:
        assert not os.listdir("trap") and not os.listdir("work")
        process.kill()
        process.wait()
    assert "recovered" in harness.massline("report", cwd="work").stderr


def test_recordings_of_short_lived_children_go_while_the_run_lasts():
    count = 700  # More than the monitor has open at once.
    with running([harness.compile_program("short_children.c"), count]) as launcher:
        harness.wait_until(lambda: len(os.listdir(recorded.private_folder())) <= 1 + 10)
        said = launcher.communicate("")[1]
    assert f"{count - 10} other processes left out" in said and not recordings()


def test_they_go_too_when_every_child_gets_files():
    count = 150
    with running([harness.compile_program("short_children.c"), count],
                 "--trace-children=yes") as launcher:
        harness.wait_until(lambda: len(os.listdir(recorded.private_folder())) <= 1 + 100)
        launcher.communicate("")
    assert len(list(Path().glob("profile.json.*"))) == count and not recordings()
    assert len(harness.load_json("profile.json")["other_processes"]) == count


def test_files_with_the_addresses_of_a_running_process_are_private():
    for name in ("m", "massif.out"):
        Path(name).touch(0o644)
    with running(lingering(), umask=0o022) as process:
        harness.massline("snapshot", "--massif-out-file=m", "--json-out-file=j", process.target,
                         umask=0o022)
        process.communicate("")
    assert mode("m") == mode("j") == 0o600 and mode("profile.json") == 0o644
    with attaching.unprofiled(lingering()) as process, attaching.attached(process.target):
        pass
    assert mode("massif.out") == mode("profile.json") == 0o600


def test_the_heap_graph_is_private():
    os.mkdir("out")
    harness.massline("run", "--leak-check=yes", "--massif-out-file=out/m", "rmdir", "out",
                     umask=0o022)
    kept = sorted(recorded.private_folder().iterdir())
    assert [(path.suffix, mode(path)) for path in kept] == [(".rec", 0o600), (".heap", 0o600)]
