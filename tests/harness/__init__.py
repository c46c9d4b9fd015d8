"""Runs massline and the programs that it profiles. MASSLINE_BUILD picks the build to test."""
import contextlib
import dataclasses
import fcntl
import functools
import hashlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from harness import massif_file

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MASSLINE_BUILD", "build")
MASSLINE = BUILD / "bin" / "massline"
LIBRARY = BUILD / "lib" / "libmassline.so"
TESTS = ROOT / "tests"
SAMPLES = ROOT / "samples"

# Only ends a hang; no test may depend on it.
TIMEOUT_SECONDS = 300

_program_cache = None


def environment(changes=None):
    """This process's environment with the changes; a value of None removes a variable."""
    merged = {**os.environ, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


@contextlib.contextmanager
def started(command, env=None, **popen):
    """A Popen in a session of its own. Leaving the block kills all that is left of it."""
    popen.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen([str(word) for word in command], env=environment(env),
                          start_new_session=True, **popen) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(command, status=0, env=None, input=None, text=True, timeout=TIMEOUT_SECONDS, **popen):
    """Runs a command to its end, and asserts its status unless that is None.

    `env` holds changes to the environment. Returns a CompletedProcess that also has `pid`.
    """
    popen.setdefault("stdin", subprocess.DEVNULL if input is None else subprocess.PIPE)
    popen.setdefault("stdout", subprocess.PIPE)
    popen.setdefault("stderr", subprocess.PIPE)
    if text:
        popen.update(encoding="utf-8", errors="surrogateescape")
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=environment(env), start_new_session=True, **popen) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    result = subprocess.CompletedProcess(words, process.returncode, stdout, stderr)
    result.pid = process.pid
    assert status in (None, result.returncode), f"{shlex.join(words)}\n{stderr}"
    return result


def massline(*arguments, **options):
    """Runs the massline command; takes the options of run()."""
    return run([MASSLINE, *arguments], **options)


def wait_until(condition, what="the condition", timeout=60):
    """Polls until condition() gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def use_program_cache(folder):
    global _program_cache
    _program_cache = folder / "programs"


def source(name):
    """A file by its bare name: beside the running test, in the harness, or the only one so named.

    A full path stays as it is.
    """
    test = ROOT / os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]
    for folder in (test.parent, TESTS / "harness"):
        if (folder / name).exists():
            return folder / name
    found = list(TESTS.glob(f"*/{name}"))
    assert len(found) == 1, f"{len(found)} files under tests/ are named {name}"
    return found[0]


def compile_program(file, *flags, compiler=None, name=None):
    """Builds the file that source() finds, once for each run and set of flags.

    The flags follow "-g -O1 -pthread" and the source, so they may override those, and name
    libraries or more sources. The result is shared between tests: copy it before changing it.
    """
    path = source(file)
    compiler = compiler or ("gcc" if path.suffix in (".c", ".S") else "g++")
    command = [compiler, "-g", "-O1", "-pthread", "-D_GNU_SOURCE=", f"-I{ROOT / 'include'}",
               f"-I{TESTS / 'harness'}", str(path), *map(str, flags)]
    key = hashlib.sha256(repr((command, name)).encode() + path.read_bytes()).hexdigest()[:16]
    folder = _program_cache / key
    folder.mkdir(parents=True, exist_ok=True)
    output = folder / (name or (f"lib{path.stem}.so" if "-shared" in flags else path.stem))
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            run([*command, "-o", output])
    return output


def load_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@dataclasses.dataclass
class Profiled:
    """A finished run. The paths are the first process's; other processes add .PID to them."""
    status: int
    stdout: str
    stderr: str
    folder: Path
    json_path: Path
    massif_path: Path

    @functools.cached_property
    def json(self):
        return load_json(self.json_path)

    @functools.cached_property
    def massif(self):
        return massif_file.parse(self.massif_path)

    @functools.cached_property
    def others(self):
        """The JSON profiles of the run's other processes."""
        return [load_json(path) for path in sorted(self.folder.glob("profile.json.*"))]

    def function(self, name):
        return function_named(self.json, name)


def function_named(profile_json, name):
    """The one entry of `functions` with this name, parameters aside."""
    found = [entry for entry in profile_json["functions"]
             if name in (entry["name"], entry["name"].split("(")[0])]
    assert len(found) == 1, f"{len(found)} functions are named {name}"
    return found[0]


def preload_environment(*options):
    return {"LD_PRELOAD": LIBRARY, "MASSLINE_OPTIONS": shlex.join(map(str, options))}


def profile(command, *options, preload=False, env=None, **run_options):
    """Profiles a command (a list, or one path) into a new folder; takes the options of run()."""
    command = command if isinstance(command, (list, tuple)) else [command]
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=Path.cwd()))
    json_path, massif_path = folder / "profile.json", folder / "massif.out"
    options = [f"--massif-out-file={massif_path}", f"--json-out-file={json_path}", *options]
    if preload:
        result = run(command, env={**preload_environment(*options), **(env or {})}, **run_options)
    else:
        result = massline("run", *options, "--", *command, env=env, **run_options)
    return Profiled(result.returncode, result.stdout, result.stderr, folder, json_path, massif_path)
