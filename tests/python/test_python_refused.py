"""--python on what it cannot read, and on what is no Python at all."""
import pytest

import harness
from harness import recorded, views


@pytest.mark.parametrize("version, flags, cause", [
    ("3.9.18", ["-rdynamic"], "(3.9.18)"), ("3.15.0", ["-rdynamic"], "(3.15.0)"),
    ("3.14.0a1", ["-rdynamic"], "(3.14.0a1)"), ("3.11.2", ["-rdynamic"], "(3.11.2)"),
    ("3.11.2", [], "-rdynamic")])
def test_another_interpreter_gets_native_stacks_and_a_warning(version, flags, cause):
    program = harness.compile_program("python_impostor.c", f'-DVERSION="{version}"', *flags)
    result = harness.profile(program, "--python=yes")
    assert recorded.warnings(result.json) == {"python_unsupported": 1} and cause in result.stderr
    assert recorded.figure(result.json, "main") == 1000
    assert "This is Python" not in views.report(result.json_path)


@pytest.mark.parametrize("sample", ["spike", "pool"])
def test_a_program_without_python_has_the_same_profile(sample):
    def figures(*options):
        profile = harness.profile(harness.BUILD / "samples" / sample, *options).json
        recorded.assert_whole(profile)
        return {entry["name"]: entry["total"]["allocated_bytes"] for entry in profile["functions"]}

    assert figures("--python=yes") == figures()
