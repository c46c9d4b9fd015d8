"""Types from stacks, which need no inspection."""
import functools
import shutil

import pytest

import harness
import typed
from harness import views


@functools.lru_cache(maxsize=None)
def containers():
    return harness.profile(harness.compile_program("containers.cc", "-O2"))


def test_containers_go_by_their_elements():
    typed.check_cxx_containers(containers())


def test_code_that_was_not_optimized():
    typed.check_cxx_containers(harness.profile(harness.compile_program("containers.cc", "-O0")))


def test_the_view_says_what_is_unknown_and_what_would_help():
    text = " ".join(views.report(containers().json_path, "--by=type").split())
    assert "(unknown) Owner::Owner" in text
    assert "No type is known: for " in text and "--inspect=yes" in text
    found = views.as_json("report", containers().json_path, "--by=type", "--metric=live")
    assert found["unknown"] == sum(typed.unknown(containers()).values())


def test_every_metric_adds_up():
    for metric in ("peak", "live", "allocated", "calls", "temporary", "resident"):
        found = views.as_json("report", containers().json_path, "--by=type", f"--metric={metric}")
        assert sum(row["self"] for row in found["rows"]) == found["total"]
    assert typed.types(containers(), "calls")["Widget"] == 1000


def test_focus_selects_a_type():
    def total(option):
        return views.as_json("report", containers().json_path, "--by=function", "--metric=live",
                             option)["total"]
    assert total("--focus=type:Widget") == 200_000
    assert total("--focus=type:std::vector<std::*") == 24 * 1024
    assert total("--hide=type:Widget") == containers().json["summary"]["live_bytes"] - 200_000
    for limit, status in (("200000", 0), ("199999", 1)):
        harness.massline("check", containers().json_path, "--focus=type:Widget",
                         f"--max-live={limit}", status=status)
    failed = harness.massline("report", containers().json_path, "--focus=type:Gadget", status=None)
    assert "matches no type" in failed.stderr


def test_diff_and_check_name_the_type_that_grew():
    other = harness.profile(harness.compile_program("twins.cc", "-O2"))
    assert "std::vector<Pear>" in harness.massline(
        "diff", containers().json_path, other.json_path, "--by=type").stdout
    assert "Widget" in harness.massline(
        "check", containers().json_path, "--max-peak=1", "--by=type", status=1).stdout


def test_sampled_runs_have_types():
    profiled = harness.profile(harness.compile_program("containers.cc", "-O2"), "--sample=1KiB")
    assert "Widget" in typed.types(profiled)


def test_without_debug_information_nothing_is_guessed_and_symbolize_adds_it(tmp_path):
    program = shutil.copy(harness.compile_program("containers.cc", "-O2"), tmp_path / "app")
    harness.run(["strip", "-g", program])
    profiled = harness.profile(program)
    assert typed.types(profiled).keys() <= {"std::string"}
    shutil.copy(harness.compile_program("containers.cc", "-O2"), program)
    harness.massline("symbolize", profiled.json_path)
    typed.check_cxx_containers(profiled)


def test_folded_code_gives_no_false_type():
    program = harness.compile_program("twins.cc", "-O2", "-ffunction-sections", "-fuse-ld=lld",
                                      "-Wl,--icf=all")
    addresses = [line.split()[0] for line in harness.run(["nm", program]).stdout.splitlines()
                 if "make_one" in line and ".cold" not in line]
    assert len(addresses) == 2 and len(set(addresses)) == 1
    assert typed.types(harness.profile(program)) == {"std::vector<Apple>": 2048 * 32,
                                                     "std::vector<Pear>": 8192 * 32}


def test_a_type_that_does_not_exist_is_refused():
    path = views.edited(containers(), lambda document: document["types"].pop())
    assert "a type that does not exist" in harness.massline("report", path, status=None).stderr


@pytest.mark.parametrize("command", ["report", "diff"])
def test_a_massif_file_has_no_types(command):
    files = [containers().massif_path] * (2 if command == "diff" else 1)
    assert "does not record types" in harness.massline(command, *files, "--by=type",
                                                       status=None).stderr
