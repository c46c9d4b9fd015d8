"""The fast unwinder against libunwind, allocation by allocation."""
import pytest

import harness

pytestmark = pytest.mark.recorder

REAL_PROGRAMS = {
    "python": ["/usr/bin/python3", "-c", "import ast, os; ast.parse(open(os.__file__).read())"],
    "perl": [
        "perl",
        "-Mthreads",
        "-e",
        'sub f { my %h; push @{$h{$_ % 99}}, "v$_" for 1 .. 5000 } '
        'threads->create(\\&f)->join; f',
    ],
    "sqlite": [
        "sqlite3",
        ":memory:",
        "CREATE TABLE t AS SELECT value, hex(value) h FROM "
        "generate_series(1, 15000); CREATE INDEX i ON t(h); SELECT group_concat(h) FROM t",
    ],
    "jq": [
        "jq",
        "-n",
        "[range(2000) | {id: ., team: (. % 9 | tostring)}] | group_by(.team) | tojson",
    ],
    "compiler": ["g++", "-O1", "-fsyntax-only", "-x", "c++", "-include", "vector", "/dev/null"],
}


def assert_unwinders_agree(profile_json, least_allocations):
    assert profile_json["warnings"] == []
    assert profile_json["summary"]["allocations"] >= least_allocations
    assert profile_json["summary"]["fallback_stacks"] == 0


@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_real_programs(name):
    result = harness.profile(
        REAL_PROGRAMS[name],
        "--unwinder=check",
        "--trace-children=yes",
        env={"PYTHONMALLOC": "malloc"},
    )
    largest = max([result.json, *result.others], key=lambda found: found["summary"]["allocations"])
    assert_unwinders_agree(largest, 10000)


@pytest.mark.parametrize(
    "flags", ["-O0", "-O2", "-O2 -fno-omit-frame-pointer", "-Os -no-pie -fno-pie"]
)
def test_awkward_frames_in_random_order(flags):
    program = harness.compile_program("stack_shapes.c", *flags.split())
    assert_unwinders_agree(harness.profile([program, 4000], "--unwinder=check").json, 15000)


def test_either_unwinder_gives_the_same_profile():
    program = harness.compile_program("stack_shapes.c", "-O2")
    fast, slow = (
        harness.profile([program, 300], "--time-unit=B", f"--unwinder={unwinder}").json
        for unwinder in ("fast", "libunwind")
    )
    assert slow["summary"]["fallback_stacks"] == slow["summary"]["allocations"] > 1000
    counts = [
        {entry["name"]: entry["total"]["allocations"] for entry in found["functions"]}
        for found in (fast, slow)
    ]
    assert counts[0] == counts[1]


def test_stack_leads_through_a_signal_handler():
    result = harness.profile([harness.compile_program("stack_shapes.c"), "signal"])
    summary = result.json["summary"]
    assert summary["fallback_stacks"] == summary["allocations"] > 0
    for name in ("on_signal", "main"):
        assert result.function(name)["total"]["allocations"] == summary["allocations"]
    assert result.json["warnings"] == []


def test_stack_past_the_limit_is_marked_as_cut():
    result = harness.profile([harness.compile_program("stack_shapes.c"), "deep"],
                             "--unwinder=check")
    assert [(found["code"], found["count"]) for found in result.json["warnings"]] == [
        ("cut_stacks", 2)
    ]
    assert result.function("main")["total"]["allocations"] == 3
    assert result.function("(stack cut)")["total"]["allocations"] == 2
    assert result.json["complete"]
