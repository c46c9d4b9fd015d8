"""A snapshot's writer that hangs. The test takes the 20 seconds that such a one is given."""
import contextlib
import subprocess
from pathlib import Path

import harness
from harness import recorded, service, wait_until


@contextlib.contextmanager
def hung_watcher(target, folder):
    """Yields the command once its first writer hangs. On leaving, that one must be gone."""
    Path(folder).mkdir()
    library = harness.compile_program("hang_first_child.c", "-shared", "-fPIC")
    with harness.started([harness.MASSLINE, "snapshot", "-q", target.pid, "--snapshot-every=0.2s",
                          "--snapshot-keep=1000"], env={"LD_PRELOAD": library}, cwd=folder,
                         text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
        writer = int(watcher.stdout.readline())
        yield watcher
        assert not Path(f"/proc/{writer}").exists() and not list(Path(folder).glob(".*"))


def test_it_holds_up_neither_later_snapshots_nor_the_commands_end():
    with service.running(preload=True) as target:
        target.do("cache 1000")
        with hung_watcher(target, "going") as going, hung_watcher(target, "ending") as ending:
            ending.terminate()
            wait_until(lambda: 2 in service.snapshots(target.pid, "going"), timeout=300)
            going.terminate()
            assert "the try with them hung" in going.communicate(timeout=300)[1]
            assert "that was writing it hung" in ending.communicate(timeout=300)[1]
            assert (going.returncode, ending.returncode) == (0, 1)
    later = harness.load_json(f"going/massline.{target.pid}.2.json")
    assert recorded.figure(later, "fill_cache") == 1000 << 10
