"""The real Massif and ms_print, which massline must agree with."""
import tempfile
from pathlib import Path

import harness
from harness import massif_file


def write(command, *options):
    """Profiles a command (a list, or one path) with Valgrind, and returns the file's path.

    Valgrind would otherwise make the C and C++ libraries free their memory at exit.
    """
    command = command if isinstance(command, (list, tuple)) else [command]
    path = Path(tempfile.mkdtemp(prefix="valgrind-", dir=Path.cwd())) / "massif.out"
    harness.run(["valgrind", "-q", "--tool=massif", "--vgdb=no", "--run-libc-freeres=no",
                 "--run-cxx-freeres=no", f"--massif-out-file={path}", *options, *command])
    return path


def profile(command, *options):
    return massif_file.parse(write(command, *options))


def assert_prints_alike(path, *options):
    ours = harness.massline("print", *options, path, text=False).stdout
    assert ours == harness.run(["ms_print", *options, path], text=False).stdout
