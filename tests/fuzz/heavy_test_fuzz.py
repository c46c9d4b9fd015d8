"""A short seeded pass of libFuzzer over each reader, or a long one given FUZZ_SECONDS."""
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

import harness
from harness import recorded, valgrind_massif

FUZZ_BUILD = harness.BUILD / "fuzz"
STORED = harness.ROOT / "tests" / "stored"


def massif_seeds():
    program = harness.compile_program("massif_tree.c")
    return [STORED / "version-1.massif",
            valgrind_massif.write(program, "--max-snapshots=10", "--stacks=yes")]


def json_seeds():
    return sorted(STORED.glob("*.json"))


def recording_seeds():
    """A killed program leaves its recording, and a limit on file size keeps that small."""
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200 << 10, 200 << 10))

    program = harness.compile_program("massif_killed.c")
    for options in ((), ("--pages-as-heap=yes",), ("--stacks=yes", "--ignore-fn=work")):
        harness.run([program], status=-signal.SIGKILL, env=harness.preload_environment(*options),
                    preexec_fn=limit_file_size)
    recordings = recorded.recordings()
    assert len(recordings) == 3
    return recordings


READERS = {"massif": ("files", massif_seeds), "json": ("files", json_seeds),
           "recording": ("recording", recording_seeds)}


@pytest.mark.parametrize("reader", READERS)
def test_reader_survives(reader):
    target, make_seeds = READERS[reader]
    Path("seeds").mkdir()
    for number, seed in enumerate(make_seeds()):
        shutil.copy(seed, f"seeds/{number}")
    seconds = int(os.environ.get("FUZZ_SECONDS", 0))
    corpus = FUZZ_BUILD / "corpus" / reader if seconds else Path("corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=1500"]
    result = harness.run([FUZZ_BUILD / "fuzzers" / target, *length, "-timeout=60",
                          "-rss_limit_mb=2048", "-close_fd_mask=3",
                          f"-artifact_prefix={FUZZ_BUILD}/", corpus, "seeds"],
                         timeout=seconds + harness.TIMEOUT_SECONDS)
    assert "Done " in result.stderr
