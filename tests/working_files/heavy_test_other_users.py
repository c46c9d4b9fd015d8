"""Root takes nothing on trust from another user's folder or process. These tests need root."""
import contextlib
import os
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest

import harness
from harness import attaching, massif_file, recorded, stripped

USER = 65534
AS_USER = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
STORED = harness.ROOT / "tests" / "stored" / "version-1.json"


@pytest.fixture
def home(monkeypatch):
    """The user's folder, with copies of the programs. The test works there."""
    assert os.geteuid() == 0, "only root can set up another user's files"
    folder = Path(os.environ["TMPDIR"], "home")
    for path, place in ((harness.MASSLINE, "bin"), (harness.LIBRARY, "lib"),
                        (harness.compile_program("deaths.c"), "bin")):
        (folder / place).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / place)
    os.chown(folder, USER, USER)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def precious(tmp_path):
    """A file of root's, which must stay as it is, and alone in its folder."""
    (tmp_path / "precious").write_text("precious")
    yield tmp_path / "precious"
    assert (tmp_path / "precious").read_text() == "precious"
    assert os.listdir(tmp_path) == ["precious"]


def plant_link(name, target):
    harness.run([*AS_USER, "ln", "-s", target, name])


@contextlib.contextmanager
def users_program(*options, env=None):
    """Under a bare preload, if there are options."""
    settings = [f"MASSLINE_OPTIONS={' '.join(options)}", "LD_PRELOAD=lib/libmassline.so"]
    command = [*AS_USER, "env", *(settings if options else []), "bin/deaths", "linger"]
    with attaching.unprofiled(command, env) as process:
        yield process


def test_attach_replaces_links_at_the_default_names(home, precious):
    with users_program() as process:
        names = [f"massif.out.{process.target}", f"massline.{process.target}.json"]
        plant_link(names[0], precious)
        plant_link(names[1], precious.with_name("new"))
        harness.massline("attach", "--duration=0.01", process.target)
    for name in names:
        status = os.lstat(name)
        assert (status.st_mode, status.st_uid) == (stat.S_IFREG | 0o600, 0)


def test_a_planted_pipe_is_replaced(home):
    harness.run([*AS_USER, "mkfifo", "out"])
    harness.massline("export", "--format=folded", STORED, "-o", "out")
    assert Path("out").is_file()


def test_a_planted_link_behind_roots_own_is_replaced(home, precious):
    os.symlink("second", "first")
    plant_link("second", precious)
    harness.massline("html", STORED, "-o", "first")
    assert Path("first").is_symlink() and not Path("second").is_symlink()


def test_the_log_follows_no_planted_link(home, precious):
    plant_link("log", precious)
    assert "cannot write" in harness.massline("run", "--log-file=log", "true").stderr


def test_a_link_to_a_folder_is_followed_only_to_the_users_own(home, precious):
    harness.run([*AS_USER, "mkdir", "own"])
    plant_link("inside", "own")
    plant_link("outside", precious.parent)
    export = ["export", "--format=folded", STORED, "-o"]
    harness.massline(*export, "inside/out")
    assert os.listdir("own") == ["out"]
    assert "Permission denied" in harness.massline(*export, "outside/precious", status=1).stderr


def test_snapshot_takes_no_file_or_server_from_the_users_recording(home):
    stripped.strip("bin/deaths", "debug/deaths.debug")
    Path("rules").write_text("leak:*\n")
    options = ["--debuginfod", f"--debug-dir={home}/debug", "--leak-check=yes",
               "--suppressions=rules"]
    with socket.create_server(("127.0.0.1", 0)) as server, users_program(*options) as process:
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
               "DEBUGINFOD_CACHE_PATH": home / "cache", "DEBUGINFOD_TIMEOUT": 1,
               "no_proxy": "127.0.0.1"}
        os.unlink("rules")
        harness.massline("snapshot", "--leak-check=yes", "--massif-out-file=m",
                         "--json-out-file=j", process.target, env=env)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "suppressions_unread" not in recorded.warnings(harness.load_json("j"))
    assert "deaths.c" not in Path("m").read_text() and massif_file.parse("m").snapshots


def test_recover_writes_the_users_profile_where_root_is(home, precious):
    harness.run([*AS_USER, "mkdir", "out"])
    with users_program("--massif-out-file=out/precious") as process:
        process.send_signal(signal.SIGKILL)
        process.wait()
    recording, = recorded.recordings("out")
    os.rmdir("out")
    os.symlink(precious.parent, "out")
    harness.massline("recover", recording)
    assert Path(f"massif.out.{process.target}").is_file()


def test_recover_sees_that_a_program_which_gave_up_root_has_changed_its_plan(home):
    script = f"""import ctypes, os
maps = [line.split() for line in open('/proc/self/maps') if '.rec' in line]
head, = [int(words[0].split('-')[0], 16) for words in maps if int(words[2], 16) == 0]
os.setuid({USER})
ctypes.memmove(head + ctypes.string_at(head, 8192).index(b'intended'), b'precious', 8)
os.kill(os.getpid(), 9)"""
    harness.run(["/usr/bin/python3", "-c", script], status=-signal.SIGKILL,
                env=harness.preload_environment("--json-out-file=intended"))
    harness.massline("recover")
    assert not Path("precious").exists() and len(list(Path().glob("massline.*.json"))) == 1


def test_a_recording_that_the_users_process_writes_under_attach_is_that_users(home):
    with users_program() as process, attaching.attached(process.target):
        recording, = recorded.recordings()
        assert recording.stat().st_uid == USER and recording.parent == recorded.private_folder()


def test_attach_names_its_files_by_roots_variables_and_not_the_users(home, precious):
    way = os.path.relpath(precious, home)
    with users_program(env={"NAME": way}) as process:
        harness.massline("attach", "--duration=0.01", "--massif-out-file=%q{NAME}", process.target,
                         env={"NAME": "plain"})
    assert massif_file.parse("plain").snapshots


def test_a_private_folder_that_another_user_made_first_is_not_used(home, tmp_path):
    harness.run([*AS_USER, "mkdir", "-m", "777", recorded.private_folder()])
    found = harness.massline("run", "ls", recorded.private_folder(), cwd=tmp_path)
    assert found.stdout == "" and list(tmp_path.glob("*.json"))
