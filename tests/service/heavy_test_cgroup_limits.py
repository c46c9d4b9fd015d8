"""Thresholds near a limit. The real cgroups are made under the test's own. That takes root, and
under version 2 a cgroup whose children get the memory controller."""
import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

import harness
from harness import massline, recorded, service, wait_until
from harness.service import MIB

LIMIT = 1024 * MIB  # What is to survive takes under a third of it.


@pytest.fixture
def cgroup():
    """Yields a wrapper that runs a command one level below the cgroup with the limit."""
    own = Path("/proc/self/cgroup").read_text()
    old = re.search(r":memory:(.*)", own)
    parent = f"/sys/fs/cgroup/memory{old[1]}" if old else \
        "/sys/fs/cgroup" + re.search(r"^0::(.*)", own, re.M)[1]
    outer = Path(parent, f"massline-test-{os.getpid()}")
    inner = outer / "inner"

    def is_removed(folder):
        with contextlib.suppress(OSError):
            folder.rmdir()
        return not folder.exists()

    try:
        inner.mkdir(parents=True)
        (outer / ("memory.limit_in_bytes" if old else "memory.max")).write_text(str(LIMIT))
        # Swap would hide resident pages and put off the kill, and not every kernel can limit it.
        for path, value in ((outer / "memory.memsw.limit_in_bytes", LIMIT),
                            (outer / "memory.swap.max", 0), (outer / "memory.swappiness", 0),
                            (inner / "memory.swappiness", 0)):
            if path.exists():
                path.write_text(str(value))
        yield ["sh", "-c", f'echo $$ >{inner}/cgroup.procs && exec "$@"', "sh"]
    finally:
        for folder in inner, outer:
            wait_until(lambda: is_removed(folder), "the cgroup to empty")


def test_a_snapshot_comes_before_the_oom_killer(cgroup):
    with service.running("--snapshot-at=25%", wrapper=cgroup) as target:
        target.do(f"cache {300 << 10}")
        assert f"massline.{target.pid}.1.json (" in target.process.stderr.readline()
        print("flood", file=target.process.stdin, flush=True)
        target.finish(status=-signal.SIGKILL)
    snapshot = harness.load_json(f"massline.{target.pid}.1.json")
    assert re.fullmatch(r"--snapshot-at=25%: .* of 1\.0 GiB", snapshot["snapshots"][-1]["label"])
    assert recorded.figure(snapshot, "fill_cache") == 300 * MIB
    assert "fill_cache" in massline("report").stdout
    assert harness.load_json(target.json_path)["summary"]["peak_bytes"] > 400 * MIB


def test_workers_that_fill_the_cgroup_between_them(cgroup):
    """None of them comes near the threshold by itself."""
    with service.running("--snapshot-at=20%", wrapper=cgroup) as target:
        workers = [service.fork(target, 80 << 10) for _ in range(3)]
        for worker in workers:
            service.wait_for_snapshot(worker, 1)
            assert recorded.process_state(worker) != "Z"
            snapshot = harness.load_json(f"massline.{worker}.1.json")
            assert recorded.figure(snapshot, "serve_client") == 80 * MIB


def test_a_sidecar_takes_the_limit_of_the_programs_container(cgroup):
    """In a namespace of its own, it cannot name the program's cgroup."""
    theirs = service.MadeUpCgroup(8192 * MIB)
    theirs.hold(5000 * MIB)
    with service.running(preload=True, wrapper=theirs.wrapper) as target, harness.started(
            [*cgroup, "unshare", "--cgroup", harness.MASSLINE, "snapshot", "-q", target.pid,
             "--snapshot-at=50%"]):
        service.wait_for_snapshot(target.pid, 1)
    label = harness.load_json(f"massline.{target.pid}.1.json")["snapshots"][-1]["label"]
    assert label.endswith("resident in the cgroup, of 8.0 GiB")


def test_a_snapshot_that_needs_more_than_there_is_room_for_is_given_up():
    """This stays out of the sanitized pass: ASan deadlocks when it is refused memory."""
    cgroup = service.MadeUpCgroup(8192 * MIB)
    with service.running("--snapshot-at=75%", "--json-out-file=none",
                         wrapper=cgroup.wrapper) as target:
        target.do("stacks 17")
        cgroup.hold(8189 * MIB)
        assert "ran out of memory" in target.process.stderr.readline()
        target.finish()
    assert not [*Path().glob(f"massif.out.{target.pid}.*"), *Path().glob(".*")]
