"""A function is its qualified name and where it is defined, in every view and comparison."""
import functools
import gzip
import re
from pathlib import Path

import pytest

import harness
from harness.views import as_json, edited, export

MIB = 1 << 20
SIZES = [3, 8, 10, 11, 16, 20, 21, 30, 31, 40, 41]
BUILDS = ["g++ -O2", "g++ -O0", "g++ -O2 -flto", "g++ -O2 -gsplit-dwarf", "clang++ -O2"]


@functools.lru_cache(maxsize=None)
def program(build="g++ -O2", blank_lines=0, main_file="same_names.cc"):
    """same_names.cc with two parts, copied into a folder of their own and built there."""
    folder = Path(f"source {build} {blank_lines} {main_file}").resolve()
    part = harness.source("same_names_part.c").read_text()
    sources = {main_file: harness.source("same_names.cc").read_text(), "disk/util.c": part,
               "net/util.c": part.replace("start_disk", "start_net").replace("(40 -", "(41 +")}
    compiler, *flags = build.split()
    for number, (name, text) in enumerate(sources.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n" * blank_lines + text)
        language = "c" if name.endswith(".c") else "c++"
        harness.run([compiler, "-g", *flags, "-c", "-x", language, name, "-o", f"{number}.o"],
                    cwd=folder)
    harness.run([compiler, "-g", *flags, "0.o", "1.o", "2.o", "-o", "prog"], cwd=folder)
    return folder / "prog"


@functools.lru_cache(maxsize=None)
def profiled(binary, *arguments):
    return harness.profile([binary, *arguments])


def held(*arguments):
    """The names of the flat view's rows, by the MiB that they hold."""
    rows = as_json("report", "--view=flat", "--top=0", *arguments)["rows"]
    return {row["self"] // MIB: row["name"] for row in rows if row["self"] >= MIB}


def changes(old, new):
    metric = as_json("diff", "--metric=peak", "--top=0", old, new)["metrics"]["peak"]
    return sorted((entry["old"] // MIB, entry["new"] // MIB) for entry in metric["functions"])


def as_first_released(run):
    return edited(run, lambda document: document.pop("definitions"))


MOVES = [(8, 15), (10, 3), (11, 18), (16, 9), (20, 13), (21, 28), (30, 23), (31, 38), (40, 33),
         (41, 48)]


@pytest.mark.parametrize("build", BUILDS)
def test_each_function_holds_its_own(build):
    run = profiled(program(build))
    names = held(run.json_path)
    assert sorted(names) == SIZES
    assert [names[size] for size in (16, 8, 3, 20, 30, 40)] == [
        "Mesh::init", "Audio::init", "Script::init", "level::load", "Table::fill", "setup"]
    assert re.fullmatch(r"main::({lambda#2}|\$_1)::operator\(\)", names[11])
    raw = [entry["self"]["bytes_at_peak"] // MIB for entry in run.json["functions"]]
    assert sorted(filter(None, raw)) == SIZES
    assert changes(run.json_path, profiled(program(build), "move").json_path) == MOVES


def test_the_cxx_librarys_inlined_functions_have_one_name_for_all_arguments():
    run = harness.profile(harness.compile_program("planted.cc", "-O2"))
    assert run.function("std::allocator_traits<>::allocate")["total"]["bytes_at_peak"] > 0


def test_the_massif_file_keeps_valgrinds_spelling():
    tree = profiled(program()).massif.peak.tree
    assert {node.bytes // MIB: node.place for node in tree.children}[8] == "init (same_names.cc:23)"


@pytest.mark.parametrize("pattern, sizes", [
    ("Audio::init", [8]), ("init", [3, 8, 16]), ("main::{lambda#1}::*", [10]),
    ("*/net/util.c", [41])])
def test_focus_takes_either_name(pattern, sizes):
    assert sorted(held(profiled(program()).json_path, f"--focus={pattern}")) == sizes


def test_ignore_fn_takes_the_qualified_name():
    run = harness.profile(program(), "--ignore-fn=Audio::init")
    assert sorted(held(run.json_path)) == [size for size in SIZES if size != 8]


def test_formats_that_go_by_names_get_distinct_ones():
    path = profiled(program()).json_path
    leaves = {int(size) // MIB: stack.split(";")[-1] for stack, size
              in (line.rsplit(" ", 1) for line in export("folded", path).splitlines())}
    folder = program().parent
    assert [leaves[size] for size in (8, 20, 21, 41)] == [
        "Audio::init", "level::load [same_names.cc:39]", "level::load [same_names.cc:44]",
        f"setup [{folder}/net/util.c]"]
    assert leaves[21] in export("callgrind", path)
    assert leaves[21].encode() in gzip.decompress(export("pprof", path, text=False))
    assert "same_names.cc:44" in export("dot", path)
    harness.massline("html", path, "-o", "page.html")
    assert "same_names.cc:44" in Path("page.html").read_text()


@pytest.mark.parametrize("rebuilt", [{"blank_lines": 2}, {"build": "g++ -O0"},
                                     {"main_file": "renamed.cc"}], ids=str)
def test_a_rebuild_in_another_folder(rebuilt):
    old = profiled(program()).json_path
    assert changes(old, profiled(program(**rebuilt)).json_path) == []
    assert changes(old, profiled(program(**rebuilt), "move").json_path) == MOVES


@pytest.mark.parametrize("blank_lines", [0, 2])
def test_a_baseline_without_qualified_names(blank_lines):
    run = profiled(program())
    new = profiled(program(blank_lines=blank_lines)).json_path
    for old in (as_first_released(run), run.massif_path):
        assert changes(old, new) == changes(new, old) == []
        result = harness.massline("check", new, f"--baseline={old}", "--max-peak-growth=0%")
        assert "no qualified names" in result.stderr
        harness.massline("check", new, f"--baseline={old}", "--max-peak-growth=0%",
                         "--focus=Audio::init", status=2)


def test_symbolize_qualifies_an_old_baseline():
    old = as_first_released(profiled(program()))
    harness.massline("symbolize", old)
    assert changes(old, profiled(program(), "move").json_path) == MOVES
