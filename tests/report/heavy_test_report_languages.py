"""The report blames the user's code in Rust and Ada too."""
import pytest

import harness
from harness.views import as_json, first_function, report


def assert_planted_functions_lead(program):
    text = report(harness.profile(program).json_path)
    for title, name in (("At the peak", "index_words"), ("Allocation calls", "index_words"),
                        ("Live at exit", "forget_widget")):
        assert first_function(text, title) in (f"planted::{name}", f"planted.{name}"), text
    return text


@pytest.mark.parametrize("flags", [["-g"], ["-g", "-O"], ["-O"]])
def test_rust(flags):
    harness.run(["/usr/bin/rustc", *flags, harness.source("planted.rs")])
    text = assert_planted_functions_lead("./planted")
    assert ("are missing" in text) == ("Cargo's" in text) == ("-g" not in flags)


@pytest.mark.parametrize("flags", [[], ["-O"], ["-O", "-Csymbol-mangling-version=v0"]])
def test_rusts_closures_are_told_apart(flags):
    harness.run(["/usr/bin/rustc", "-g", *flags, harness.source("same_names.rs")])
    old, new = (harness.profile(["./same_names", *move]).json_path for move in ([], ["move"]))
    functions = as_json("diff", "--metric=peak", old, new)["metrics"]["peak"]["functions"]
    assert {entry["name"]: entry["change"] >> 20 for entry in functions[:2]} == {
        "same_names::main::{closure#0}": -7, "same_names::main::{closure#1}": 7}


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O0", "-bargs", "-static"]])
def test_ada(flags):
    harness.run(["gnatmake", "-g", harness.source("planted.adb"), *flags])
    assert_planted_functions_lead("./planted")
