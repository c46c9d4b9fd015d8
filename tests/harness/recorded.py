"""What the tests of the recorder ask of a run and its profiles."""
import contextlib
import os
import shlex
import subprocess
from pathlib import Path

import harness
from harness import massif_file

MIB = 1 << 20
OUTPUTS = ["--massif-out-file=massif.out", "--json-out-file=profile.json"]


def figure(profile, function, measure="live_bytes"):
    """A function's total; 0 if it allocated nothing. Clones such as f.isra.0 count as f."""
    return sum(entry["total"][measure] for entry in profile["functions"]
               if entry["name"].split("(")[0].split(".")[0] == function)


def warnings(profile):
    return {warning["code"]: warning["count"] for warning in profile["warnings"]}


def own_rss(profile):
    """The most that massline itself had resident."""
    return max(snapshot["own_rss_bytes"] or 0 for snapshot in profile["snapshots"])


def ending(profile):
    ended = profile["ended"]
    return ended["how"], ended["signal"] or ended["status"]


def private_folder():
    """Where this test's recordings go, unless their outputs lie outside the working folder."""
    return Path(os.environ["TMPDIR"], f"massline-{os.geteuid()}")


def output_folder(recording):
    """Where the recording's plan sends its files; None while it is being made, or once gone."""
    with contextlib.suppress(OSError, ValueError, IndexError), open(recording, "rb") as file:
        plan = os.pread(file.fileno(), 1 << 16, 4096).partition(b"\0")[0]
        return Path(shlex.split(os.fsdecode(plan))[4]).resolve()


def recordings(folder="."):
    """The recordings that lie in the folder, or whose files are to be written there."""
    temporary = Path(os.environ["TMPDIR"])
    elsewhere = [path for path in [*temporary.glob("*.rec"), *temporary.glob("massline-*/*.rec")]
                 if output_folder(path) == Path(folder).resolve()]
    return sorted([*Path(folder).glob("*.rec"), *elsewhere])


def assert_whole(profile):
    assert profile["complete"] and warnings(profile) == {}, profile["warnings"]


def assert_trees_add_up(path):
    parsed = massif_file.parse(path)
    for snapshot in parsed.snapshots:
        if snapshot.tree:
            assert snapshot.tree.bytes == snapshot.heap
            for node in snapshot.tree.walk():
                assert not node.children or node.bytes == sum(c.bytes for c in node.children)
    return parsed


def profile_to_the_end(command, *options, **run_options):
    """harness.profile, followed by `recover` for the processes that could not finish."""
    result = harness.profile(command, *options, **run_options)
    if recordings(result.folder):
        harness.massline("recover", *recordings(result.folder))
    return result


@contextlib.contextmanager
def running(command, *options, preload=False, before=(), **popen):
    """Starts a program that prints its id, which becomes `target`. Its files are OUTPUTS."""
    options = [*OUTPUTS, *options]
    launcher = [] if preload else [harness.MASSLINE, "run", *options]
    env = harness.preload_environment(*options) if preload else None
    popen = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, **popen}
    with harness.started([*before, *launcher, *command], env, stdout=subprocess.PIPE, text=True,
                         **popen) as process:
        process.target = int(process.stdout.readline())
        yield process


def process_state(pid):
    """The letter that ps shows; "Z" too for a process that has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def as_root(*command):
    """The command with root's powers, if only over namespaces of its own."""
    namespaces = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *namespaces, "--mount", *command]
