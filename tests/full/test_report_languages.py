"""The report blames the user's code in Rust and Ada too."""
import pytest

import harness
from views import first_function, report


def assert_planted_functions_lead(program):
    text = report(harness.profile(program).json_path)
    for title, name in (("At the peak", "index_words"), ("Allocation calls", "index_words"),
                        ("Live at exit", "forget_widget")):
        assert first_function(text, title) in (f"planted::{name}", f"planted.{name}"), text


@pytest.mark.parametrize("flags", [["-g"], ["-g", "-O"], ["-O"]])
def test_rust(flags):
    harness.run(["/usr/bin/rustc", *flags, harness.PROGRAMS / "planted.rs"])
    assert_planted_functions_lead("./planted")


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O0", "-bargs", "-static"]])
def test_ada(flags):
    harness.run(["gnatmake", "-g", harness.PROGRAMS / "planted.adb", *flags])
    assert_planted_functions_lead("./planted")
