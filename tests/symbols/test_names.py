"""Names, lines and inlined frames; debug files; binaries that change; `massline symbolize`."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
from harness import massif_file, stripped
from harness import massline
from harness.stripped import NAMED_CHAINS, chains, innermost_places, place


def nameless(binary):
    return {3000: f"??? (in {binary})", 5000: f"??? (in {binary})"}


def warning_codes(profile_json):
    return [warning["code"] for warning in profile_json["warnings"]]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2 -gdwarf-4", "-O2 -gdwarf-5 -gz", "-O2 -no-pie",
                                   "-O2 -gsplit-dwarf"])
def test_lines_and_inlined_calls(compiler, flags):
    program = harness.compile_program("named_calls.c", *flags.split(), compiler=compiler)
    assert chains(harness.profile(program).massif) == NAMED_CHAINS


def test_calls_inlined_into_a_lambda():
    program = harness.compile_program("named_lambda.cc", "-O1", "-fno-ipa-sra", "-fno-ipa-cp")
    fill = "shop::Cart<int>::fill(int const&)"
    expected = [("take", "take allocates"),
                (fill + "::{lambda(int)#1}::operator()(int) const", "the lambda calls"),
                (fill, "fill calls"), ("main", "main calls")]
    chain = tuple(place(*step, source="named_lambda.cc") for step in expected)
    assert chains(harness.profile(program).massif)[chain] == 1000

    mangled = harness.profile(program, "--demangle=no").massif_path.read_text()
    assert ": _ZN4shop4CartIiE4fillERKi (" in mangled


def test_labels_equal_valgrinds_inside_libc():
    command = ["ls", "-l", "/"]
    options = ["--threshold=0", "--time-unit=B", "--detailed-freq=1"]
    harness.run(["valgrind", "--tool=massif", "--massif-out-file=theirs", *options, *command])

    def libc_places(massif):
        return {node.place for node in massif.peak.tree.walk() if ".c:" in node.place}

    theirs = libc_places(massif_file.parse("theirs"))
    ours = libc_places(harness.profile(command, *options).massif)
    assert len(theirs & ours) > 5
    assert {label.split(" (")[1] for label in ours - theirs}.isdisjoint(
        label.split(" (")[1] for label in theirs), "one line has two spellings"


def test_a_stripped_function_does_not_take_its_neighbours_name():
    binary = stripped.build("-rdynamic", "-fno-toplevel-reorder")
    harness.run(["strip", binary])
    assert innermost_places(harness.profile(binary).massif) == {
        3000: f"exported (in {binary})", 5000: f"??? (in {binary})"}


def test_debug_file_by_build_id(profile_both_ways):
    binary = stripped.build()
    stripped.strip(binary, stripped.by_build_id("symbols", binary))
    assert innermost_places(profile_both_ways(binary).massif) == nameless(binary)
    assert chains(profile_both_ways(binary, "--debug-dir=symbols").massif) == NAMED_CHAINS


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("folder", [".", ".debug", "symbols"])
def test_debug_file_by_link(folder, build_id):
    binary = stripped.build(f"-Wl,--build-id={build_id}")
    stripped.strip(binary, f"{folder}/its.dbg", link=True)
    Path("symbols").mkdir(exist_ok=True)
    assert chains(harness.profile(binary, "--debug-dir=symbols").massif) == NAMED_CHAINS


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_builds_debug_file_is_not_used(build_id):
    binary = stripped.build(f"-Wl,--build-id={build_id}")
    stripped.strip(binary, "prog.debug", link=True)
    other = stripped.build(f"-Wl,--build-id={build_id}", "-DHIDDEN=impostor", name="other")
    stripped.strip(other, "prog.debug")
    assert innermost_places(harness.profile(binary).massif) == nameless(binary)


def test_an_unstripped_copy_serves_as_debug_file():
    binary = stripped.build()
    Path("originals").mkdir()
    shutil.copy(binary, "originals")
    harness.run(["strip", binary])
    assert chains(harness.profile(binary, "--debug-dir=originals").massif) == NAMED_CHAINS


@pytest.mark.parametrize("style", [[], ["-5"]])
def test_names_that_dwz_moved_to_a_shared_file(style):
    binary = stripped.build("-O2")
    harness.run(["dwz", *style, "-m", "shared.dwz", binary, stripped.build("-O1", name="twin")])
    assert chains(harness.profile(binary).massif) == NAMED_CHAINS
    Path("symbols").mkdir()
    shutil.move("shared.dwz", "symbols")
    assert chains(harness.profile(binary, "--debug-dir=symbols").massif) == NAMED_CHAINS
    inlined = place("???", "inner_step allocates")
    run = harness.profile(binary)
    assert innermost_places(run.massif)[3000] == inlined
    assert warning_codes(run.json) == ["debug_info_unreadable"]
    report = massline("report", run.json_path)
    assert "shared.dwz" in report.stdout + report.stderr and "with -g" not in report.stdout


@pytest.mark.parametrize("compression", ["zlib-gnu", "zstd"])
def test_compressed_debug_sections(compression):
    binary = stripped.build("-O2")
    harness.run(["objcopy", f"--compress-debug-sections={compression}", binary])
    assert chains(harness.profile(binary).massif) == NAMED_CHAINS


def test_unreadable_debug_information_is_not_called_missing():
    binary = stripped.build()
    Path("junk").write_bytes(b"\x20\0\0\0" + b"\x63" * 32)
    harness.run(["objcopy", "--update-section=.debug_line=junk", binary])
    run = harness.profile(binary)
    assert warning_codes(run.json) == ["debug_info_unreadable"]
    assert "with -g" not in massline("report", run.json_path).stdout


@pytest.mark.parametrize("flags", ["-pie", "-no-pie"])
def test_minidebuginfo(flags):
    binary = stripped.build(flags)
    harness.run(["objcopy", "--only-keep-debug", binary, "mini"])
    harness.run(["objcopy", "--strip-debug", "mini"])
    harness.run(["xz", "mini"])
    harness.run(["objcopy", "--strip-all", "--add-section=.gnu_debugdata=mini.xz", binary])
    assert innermost_places(harness.profile(binary).massif) == {
        3000: f"exported (in {binary})", 5000: f"hidden_helper (in {binary})"}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5 -gz", "-gsplit-dwarf"])
def test_code_that_the_linker_dropped_lends_no_lines(compiler, flags):
    program = harness.compile_program("dropped_code.c", "-O0", "-ffunction-sections",
                                      "-Wl,--gc-sections", *flags.split(), compiler=compiler)
    chain = (place("load_table", "load_table allocates", "dropped_code.c"),
             place("main", "main calls", "dropped_code.c"))
    assert chains(harness.profile(program).massif) == {chain: 1 << 20}


def profile_while(binary, meddle, way):
    """Runs the program, and calls meddle() once it has allocated. Returns the JSON and Massif."""
    options = ["--json-out-file=out.json", "--massif-out-file=out.massif"]
    preload = way != "launcher"
    command = [binary] if preload else [harness.MASSLINE, "run", *options, binary]
    with harness.started(command, env=harness.preload_environment(*options) if preload else None,
                         stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(1) == b"!"
        meddle()
        if way == "killed":
            process.kill()
            process.wait()
            massline("recover")
        else:
            process.stdin.close()
            assert process.wait() == 0
    return harness.load_json("out.json"), massif_file.parse("out.massif")


@pytest.mark.parametrize("way", ["launcher", "preload", "killed"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("fate", ["binary_changed", "binary_missing"])
def test_a_binary_replaced_or_deleted_during_the_run(fate, build_id, way):
    binary = stripped.build(f"-Wl,--build-id={build_id}")
    other = stripped.build(f"-Wl,--build-id={build_id}", "-DHIDDEN=hidden_faker_", name="other")
    os.utime(other, (1, 1))
    meddle = binary.unlink if fate == "binary_missing" else lambda: other.rename(binary)
    profile_json, massif = profile_while(binary, meddle, way)
    # The launcher may have opened the file in time, and /proc leads to it while the program lives.
    if way == "killed" or chains(massif) != NAMED_CHAINS:
        assert innermost_places(massif) == nameless(binary)
        assert warning_codes(profile_json) == [fate]


def stripped_profile():
    """A profile without names, and a folder "symbols" that has them."""
    binary = stripped.build()
    stripped.strip(binary, stripped.by_build_id("symbols", binary))
    return binary, harness.profile(binary)


def test_report_says_what_lacks_names_and_symbolize_adds_them():
    binary, run = stripped_profile()
    report = massline("report", run.json_path)
    assert "massline symbolize" in report.stdout + report.stderr

    fruitless = massline("symbolize", run.json_path)
    assert f"{binary} (build ID {stripped.build_id(binary)})" in fruitless.stderr
    assert harness.load_json(run.json_path) == run.json

    result = massline("symbolize", run.json_path, "--debug-dir=symbols", "--massif-out-file=named")
    assert "still no names" not in result.stderr
    named = harness.load_json(run.json_path)
    assert harness.function_named(named, "hidden_helper")["self"]["bytes_at_peak"] == 5000
    assert (named["summary"], named["snapshots"]) == (run.json["summary"], run.json["snapshots"])
    assert chains(massif_file.parse("named")) == NAMED_CHAINS


def test_symbolize_to_another_file_needs_no_binary():
    binary, run = stripped_profile()
    before = run.json_path.read_bytes()
    binary.unlink()
    assert "is gone" in massline("symbolize", run.json_path, "-o", "bare.json").stderr
    assert warning_codes(harness.load_json("bare.json")) == ["binary_missing"]

    massline("symbolize", "-", "-o", "named.json", "--debug-dir=symbols",
             input=Path("bare.json").read_text())
    named = harness.load_json("named.json")
    assert harness.function_named(named, "inner_step")["self"]["bytes_at_peak"] == 3000
    assert warning_codes(named) == []
    assert run.json_path.read_bytes() == before


@pytest.mark.parametrize("change", ["strip -g prog", "strip prog", "rm prog", "cp other prog"])
def test_symbolize_never_loses_or_changes_a_name(change):
    run = harness.profile(stripped.build())
    stripped.build("-DHIDDEN=hidden_faker_", name="other")
    harness.run(change.split())
    massline("symbolize", run.json_path, "-o", "again.json", "--massif-out-file=again")
    assert harness.load_json("again.json") == run.json
    assert Path("again").read_bytes() == run.massif_path.read_bytes()


def test_symbolize_points_from_a_massif_file_to_its_json():
    _, run = stripped_profile()
    shutil.copy(run.massif_path, "massif.out.7")
    assert "profile the program again" in massline("symbolize", "massif.out.7", status=1).stderr
    shutil.copy(run.json_path, "massline.7.json")
    hint = massline("symbolize", "massif.out.7", status=1).stderr.splitlines()[-1]
    massline(*hint.split(": massline ")[1].split(), "--debug-dir=symbols")
    assert chains(massif_file.parse("massif.out.7")) == NAMED_CHAINS


@pytest.mark.parametrize("arguments, status, cause", [
    (["absent.json"], 1, "absent.json"),
    (["x.json", "--debug-dir=nowhere"], 2, "--debug-dir=nowhere: No such file"),
    (["x.json", "--debuginfod"], 2, "DEBUGINFOD_URLS is not set"),
    (["x.json.gz"], 2, "-o OUT"),
    (["-"], 2, "-o OUT"),
])
def test_symbolize_refuses(arguments, status, cause):
    assert cause in massline("symbolize", *arguments, status=status).stderr
