"""The recorder's tables, count of live bytes and timeline under ThreadSanitizer."""
from pathlib import Path

import harness
from harness import checkout


def sanitized_archive():
    """The library's objects. From an archive the linker takes only those that the program needs,
    so it leaves out the hooks of functions that the sanitizer defines itself."""
    build = Path("build").resolve()
    checkout.make(harness.ROOT, f"BUILD={build}", "CC=gcc",
                  "CFLAGS=-g -O1 -fsanitize=thread -Wno-tsan", build / "lib" / "libmassline.so")
    harness.run(["ar", "qcs", build / "recorder.a", *sorted(build.glob("pic/**/*.o"))])
    return build / "recorder.a"


def test_threads_race_for_nothing():
    program = harness.compile_program("races.c", "-fsanitize=thread", "-Wno-tsan", "-mcx16",
                                      "-fno-optimize-sibling-calls", f"-I{harness.ROOT}",
                                      sanitized_archive())
    result = harness.run(["setarch", "-R", program],
                         env={"MASSLINE_OPTIONS": "--json-out-file=p.json"})
    assert "ThreadSanitizer" not in result.stderr
    assert result.stdout == "144000 0\n"
