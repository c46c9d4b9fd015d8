"""`massline print` against the real ms_print."""
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
from harness import valgrind_massif
from harness.valgrind_massif import assert_prints_alike

OPTIONS = [(), ("--threshold=0",), ("--x=4", "--y=4", "--threshold=30%"), ("--y=57", "--x=333")]
HEADER = "desc: (none)\ncmd: ./program\ntime_unit: B\n"


def snapshot(number, time, heap, kind="empty", extra=0, stacks=0):
    return (f"#-----------\nsnapshot={number}\n#-----------\ntime={time}\nmem_heap_B={heap}\n"
            f"mem_heap_extra_B={extra}\nmem_stacks_B={stacks}\nheap_tree={kind}\n")


def random_tree(rng, size, depth=0):
    count = rng.choice([0, 1, 1, 2, 4]) if depth < 6 else 0
    cuts = sorted(rng.randint(0, size) for _ in range(count))
    sizes = [end - start for start, end in zip([0, *cuts], cuts)]
    label = rng.choice([" 0x4A: f(int) (a.c:1)", " 100% %s caf\udce9", "", " in 2 places"])
    return (f"{' ' * depth}n{count}: {size}{label}\n"
            + "".join(random_tree(rng, child, depth + 1) for child in sizes))


def random_file(rng):
    text = "".join(f"desc: line {i}\n" for i in range(rng.choice([1, 1, 1, 0, 2])))
    text += f"cmd:{rng.choice(['', '  ./a b '])}\ntime_unit: {rng.choice(['i', 'ms', 'B'])}\n"
    step, scale = 10 ** rng.randint(0, 14), 10 ** rng.randint(0, 13)
    times = sorted(rng.randint(0, step) for _ in range(rng.choice([1, 2, 9, 120])))
    if rng.random() < 0.2:
        times[0], times[-1] = times[-1], max(times[0], times[-1] // 2)
    first_number, fraction = rng.choice([0, 0, 0, 1]), rng.choice(["", "", ".25"])
    for number, time in enumerate(times, first_number):
        heap, kind = rng.randint(0, scale), rng.choice(["empty"] * 6 + ["detailed"] * 2 + ["peak"])
        text += snapshot(number, f"{time}{fraction}", heap, kind, rng.randint(0, heap // 8),
                         rng.choice([0, scale]))
        text += random_tree(rng, heap) if kind != "empty" else ""
        text += rng.choice(["", "", "\n", " # a comment\n"])
    return text


@pytest.mark.parametrize("run_options", [
    ("--time-unit=i",), ("--time-unit=ms", "--threshold=0", "--detailed-freq=3"),
    ("--time-unit=B", "--stacks=yes"), ("--pages-as-heap=yes",),
], ids=" ".join)
def test_files_of_valgrind_and_massline(run_options):
    program = harness.compile_program("massif_tree.c")
    paths = (valgrind_massif.write(program, *run_options),
             harness.profile(program, *run_options).massif_path)
    for path in paths:
        for options in OPTIONS:
            assert_prints_alike(path, *options)


@pytest.mark.parametrize("seed", range(4))
def test_generated_files(seed):
    rng = random.Random(seed)
    for _ in range(20):
        Path("random.out").write_text(random_file(rng), errors="surrogateescape")
        assert_prints_alike("random.out", f"--x={rng.randint(4, 120)}", f"--y={rng.randint(4, 40)}",
                            f"--threshold={rng.choice([0, 0.01, 1, 12.5, 100])}")


@pytest.mark.parametrize("time", [0, 999, 1000, 10239, 1023999, 3600000, 2 ** 63 - 1, 2 ** 70])
def test_axis_labels_at_their_edges(time):
    for unit in ("ms", "B"):
        header = HEADER.replace(": B", f": {unit}")
        Path("edge.out").write_text(header + snapshot(0, time, min(time, 2 ** 50)))
        assert_prints_alike("edge.out")


def test_json_prints_as_its_massif_file_does():
    run = harness.profile(harness.compile_program("massif_tree.c"), "--detailed-freq=2")
    outputs = [harness.massline("print", "-", input=path.read_text()).stdout
               for path in (run.json_path, run.massif_path)]
    assert outputs[0] == outputs[1] and "descend (massif_tree.c:" in outputs[0]


def test_text_after_a_hash_is_kept():
    Path("hash.out").write_text(HEADER.replace("./program", "./program #1")
                                + snapshot(0, 1, 8, "peak") + "n0: 8 {lambda()#1}\n")
    printed = harness.massline("print", "hash.out").stdout
    assert "./program #1\n" in printed and "(8B) {lambda()#1}\n" in printed


def test_control_characters_reach_neither_print_nor_a_massif_file():
    Path("escape.out").write_text(HEADER.replace("./program", "a\x1b]0;title\x07")
                                  + snapshot(0, 1, 8, "peak") + "n0: 8 \x1b[2J\x9bnäme\n")
    for command in (["print"], ["export", "--format=massif"]):
        shown = harness.massline(*command, "escape.out").stdout
        assert "a?]0;title?\n" in shown and " ?[2J??näme\n" in shown
    program = shutil.copy(harness.compile_program("massif_tree.c", "-g0"), "odd\x1b[2Jname")
    text = harness.profile([f"./{program}", "\x1b[31m"], "--alloc-fn=\x07").massif_path.read_text()
    assert "/odd?[2Jname)" in text and not re.search("[\x00-\x09\x0b-\x1f]", text)


def test_a_reader_that_leaves_early_causes_no_message():
    Path("long.out").write_text(HEADER + "".join(snapshot(i, i, i) for i in range(20000)))
    with harness.started([harness.MASSLINE, "print", "long.out"], stdout=subprocess.PIPE,
                         stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("option", ["--x=3", "--y=1001", "--threshold=101"])
def test_options_out_of_range_are_refused(option):
    assert option.split("=")[0] in harness.massline("print", option, "any", status=2).stderr
