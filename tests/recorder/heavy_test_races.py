"""The recorder's tables, count of live bytes and timeline under ThreadSanitizer."""
import platform

import harness


def recorder_sources():
    foreign = "_aarch64" if platform.machine() == "x86_64" else "_x86_64"
    for path in sorted([*harness.ROOT.glob("preload/*/*.c"), *harness.ROOT.glob("common/*.c")]):
        if path.parent.name != "hooks" and not path.stem.endswith(foreign):
            yield path


def test_threads_race_for_nothing():
    program = harness.compile_program(
        "races.c",
        "-fsanitize=thread",
        "-Wno-tsan",
        "-mcx16",
        "-fno-optimize-sibling-calls",
        f"-I{harness.ROOT}",
        *recorder_sources(),
    )
    result = harness.run(
        ["setarch", "-R", program], env={"MASSLINE_OPTIONS": "--json-out-file=p.json"}
    )
    assert "ThreadSanitizer" not in result.stderr
    assert result.stdout == "144000 0\n"
