"""A cross build under qemu-user. `make check-aarch64` prepares the chroot in which this runs."""

import pytest

import harness
from harness import recorded

AARCH64 = 183
SAMPLES = sorted([*harness.SAMPLES.glob("*.c"), *harness.SAMPLES.glob("*.cc")])


def emulate(command, env=None, **options):
    settings = [word for pair in (env or {}).items() for word in ("-E", "%s=%s" % pair)]
    return harness.run(["qemu-aarch64", *settings, *command], **options)


def profile(command):
    """One emulated program cannot exec another, so `recover` finishes the recording."""
    result = emulate(command, harness.preload_environment("--json-out-file=profile.json"))
    for recording in recorded.recordings():
        emulate([harness.MASSLINE, "recover", recording])
    return result, harness.load_json("profile.json")


def test_the_build_is_for_aarch64():
    for path in (harness.MASSLINE, harness.LIBRARY):
        assert int.from_bytes(path.read_bytes()[18:20], "little") == AARCH64


def test_a_known_block_has_its_exact_size_and_stack():
    program = harness.compile_program("workflow_worker.c", "-O2", compiler="aarch64-linux-gnu-gcc")
    _, recorded = profile([program, 123456])
    assert recorded["complete"]
    assert (recorded["summary"]["peak_bytes"], recorded["summary"]["allocations"]) == (123456, 1)
    assert harness.function_named(recorded, "load_map")["self"]["bytes_at_peak"] == 123456
    assert harness.function_named(recorded, "main")["total"]["bytes_at_peak"] == 123456


@pytest.mark.parametrize("source", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_is_profiled_and_reported(source):
    program = harness.BUILD / "samples" / source.stem
    result, recorded = profile([program])
    assert result.stdout == emulate([program]).stdout and recorded["complete"]
    assert recorded["warnings"] == []
    assert f"{source.name}:" in emulate([harness.MASSLINE, "report", "profile.json"]).stdout


def test_the_spike_has_the_figures_that_its_source_gives():
    _, recorded = profile([harness.BUILD / "samples" / "spike"])
    panorama, thumbnails = 8000 * 2000 * 3, 39 * 256 * 256 * 3
    at_peak = {entry["name"]: entry["total"]["bytes_at_peak"] for entry in recorded["functions"]}
    assert (at_peak["decode_picture"], at_peak["shrink"]) == (panorama, thumbnails)
    assert at_peak["main"] == recorded["summary"]["peak_bytes"] == panorama + thumbnails


def test_attach_is_refused_by_name():
    with harness.started(["sleep", "60"]) as process:
        assert "aarch64" in emulate([harness.MASSLINE, "attach", process.pid], status=1).stderr
