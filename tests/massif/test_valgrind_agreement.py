"""massline against the real Massif, run on the same programs with the same options."""
import functools
import itertools
import os
import random
import re

import pytest

import harness
from harness import valgrind_massif

EXACT = ("--time-unit=B", "--peak-inaccuracy=0")

# Massif takes no snapshot at exit, so its last one is the final state only if it keeps them all.
EVERY_STATE = ("--detailed-freq=1", "--max-snapshots=1000")

FLAGS = list(itertools.product(["-O0", "-O2"], ["-pie", "-no-pie"],
                               ["-fomit-frame-pointer", "-fno-omit-frame-pointer"]))
EVERY_PAIR_OF_FLAGS = [FLAGS[i] for i in (0, 3, 5, 6)]

CHOICES = {
    "depth": ["1", "5", "200"],
    "threshold": ["0", "0.3", "10", "100"],
    "heap-admin": ["0", "1024"],
    "alloc-fn": ["inner_wrapper", "outer_wrapper", "inner_wrapper outer_wrapper", "inlined",
                 "inner_wrapper outer_wrapper descend main"],
    "ignore-fn": ["noise", "descend", "inner_wrapper", "outer_wrapper small_sites", "after_main"],
    "show-below-main": ["yes"],
    "read-inline-info": ["no"],
    "fullpath-after": ["", "tests/", "nowhere harness"],
}

real_path = functools.cache(os.path.realpath)


def words(name, values):
    return [f"--{name}={value}" for value in values.split(" ")]


def comparable(profile):
    """Valgrind resolves the links in a library's path, repeats the relative folder in which the C
    library was compiled, and finds stray frames beyond _start."""
    for tree in (snapshot.tree for snapshot in profile.snapshots if snapshot.tree):
        for node in tree.walk():
            label = re.sub(r"(?<=\(in )/.*(?=\)$)", lambda path: real_path(path[0]), node.label)
            node.label = re.sub(r"\((\w+)/\./\1/", r"(\1/", label)
            if node.place.startswith("_start "):
                node.children = []
    return profile


def both(program, *options, their_options=None):
    return (comparable(harness.profile(program, *options).massif),
            comparable(valgrind_massif.profile(program, *(their_options or options))))


def shape(node):
    """The tree without addresses, and so without the order that they give to equal siblings."""
    return node.bytes, node.place, sorted(shape(child) for child in node.children)


def figures(snapshot):
    return snapshot.time, snapshot.heap, snapshot.extra


@pytest.mark.parametrize("build", [("exact_c.c", *flags) for flags in FLAGS]
                         + [("exact_cxx.cc", *flags) for flags in EVERY_PAIR_OF_FLAGS],
                         ids=" ".join)
def test_every_chain_of_lines_at_the_peak(build):
    source, *flags = build
    library = harness.compile_program("exact_library.c", "-shared", "-fPIC", flags[0], flags[2])
    program = harness.compile_program(source, library, *flags,
                                      "-fPIE" if "-pie" in flags else "-fno-PIE")
    ours, theirs = both(program, *EXACT, "--threshold=0", "--depth=200")
    assert ours.peak.heap == theirs.peak.heap > 1000000
    assert ours.peak.tree.chains() == theirs.peak.tree.chains()


def assert_agreement(*options):
    # Valgrind's versions disagree, since 3.24, on a named function that has another inlined in it.
    apart = any(re.fullmatch(r"--\w+-fn=(small_sites|main)", word) for word in options)
    program = harness.compile_program("massif_tree.c", *["-Dalways_inline=noinline"] * apart)
    ours, theirs = both(program, *EXACT, *EVERY_STATE, *options)
    assert (ours.cmd, ours.time_unit) == (theirs.cmd, theirs.time_unit)
    assert figures(ours.peak) == figures(theirs.peak)
    assert shape(ours.peak.tree) == shape(theirs.peak.tree)
    assert shape(ours.snapshots[-1].tree) == shape(theirs.snapshots[-1].tree)
    assert set(map(figures, ours.snapshots)) <= set(map(figures, theirs.snapshots))


@pytest.mark.parametrize("options", [[]] + [words(name, values) for name in CHOICES
                                            for values in CHOICES[name]], ids=" ".join)
def test_each_option_alone(options):
    assert_agreement(*options)


@pytest.mark.parametrize("seed", range(10))
def test_random_combinations(seed):
    rng = random.Random(seed)
    names = rng.sample(sorted(CHOICES), rng.randint(2, 6))
    assert_agreement(*[word for name in names for word in words(name, rng.choice(CHOICES[name]))])


def test_the_description_holds_only_massifs_options():
    ours, theirs = both(harness.compile_program("massif_tree.c"), "--depth=3", "--demangle=yes",
                        "--time-unit=ms", "--alloc-fn=a b")
    descriptions = [re.sub(r"--massif-out-file=\S+", "", each.desc) for each in (ours, theirs)]
    assert descriptions[0] == descriptions[1] and ours.time_unit == theirs.time_unit


def test_names_left_mangled():
    library = harness.compile_program("exact_library.c", "-shared", "-fPIC")
    program = harness.compile_program("exact_cxx.cc", library, "-O0")
    ours, theirs = both(program, *EXACT, "--demangle=no", "--threshold=50")
    places = [[node.place for node in each.peak.tree.walk() if "spike" in node.place]
              for each in (ours, theirs)]
    assert places[0] == places[1] and places[0][0].startswith("_ZN")


def test_bare_names_and_wildcards_do_what_full_names_do_in_massif():
    library = harness.compile_program("exact_library.c", "-shared", "-fPIC")
    program = harness.compile_program("exact_cxx.cc", library, "-O0")
    common, scope = (*EXACT, "--threshold=0"), "(anonymous namespace)"
    ours, theirs = both(program, *common, "--alloc-fn=*::spike", f"--ignore-fn={scope}::every_new",
                        their_options=[*common, f"--alloc-fn={scope}::spike()",
                                       f"--ignore-fn={scope}::every_new()"])
    assert ours.peak.tree.chains() == theirs.peak.tree.chains()
    assert ours.peak.tree.children[0].place.startswith("main ")


def test_alignment_changes_only_the_extra_bytes():
    program = harness.compile_program("massif_tree.c")
    ours, theirs = both(program, *EXACT, "--threshold=0", "--alignment=4096", "--heap-admin=0")
    assert ours.peak.tree.chains() == theirs.peak.tree.chains()
    assert ours.peak.extra > 0 and (ours.peak.heap + ours.peak.extra) % 4096 == 0


def test_no_heap():
    for each in both(harness.compile_program("massif_tree.c"), "--heap=no", "--time-unit=B"):
        assert {(snapshot.heap, snapshot.extra, snapshot.kind) for snapshot in each.snapshots} \
            == {(0, 0, "empty")}


@pytest.mark.parametrize("most, frequency", [(10, 1), (25, 4), (100, 1000000)])
def test_how_many_snapshots_are_kept_and_detailed(most, frequency):
    ours, theirs = both(harness.compile_program("massif_footprint.c"), "--time-unit=B",
                        f"--max-snapshots={most}", f"--detailed-freq={frequency}")
    for each in (ours, theirs):
        assert most // 2 <= len(each.snapshots) <= most
    detailed = sum(snapshot.kind != "empty" for snapshot in ours.snapshots)
    assert len(ours.snapshots) // frequency - 1 <= detailed <= len(ours.snapshots) // frequency + 2


def bytes_through(tree, function):
    return sum(size for chain, size in tree.chains().items()
               if any(place.startswith(f"{function} ") for place in chain))


def test_pages_as_heap():
    ours, theirs = both(harness.compile_program("massif_footprint.c"), *EXACT,
                        "--pages-as-heap=yes")
    assert ours.peak.tree.label == theirs.peak.tree.label
    assert ours.peak.extra == theirs.peak.extra == 0
    assert ours.peak.heap == pytest.approx(theirs.peak.heap, abs=theirs.peak.heap / 20 + 5e6)
    for each in (ours, theirs):
        assert bytes_through(each.peak.tree, "map_directly") == 64 << 20
        assert bytes_through(each.peak.tree, "grow_heap") == pytest.approx(16 << 20, rel=0.1)


def test_a_deep_call_that_allocates_nothing_shows_in_the_stacks():
    program = harness.compile_program("massif_footprint.c")
    run = harness.profile(program, "--stacks=yes", "--time-unit=B")
    theirs = valgrind_massif.profile(program, "--stacks=yes", "--heap=no", *EXACT)
    deepest = max(snapshot.stacks for snapshot in theirs.snapshots)
    assert run.massif.snapshots[-1].stacks == pytest.approx(deepest, rel=0.05)
    assert "Massif" in run.stderr
