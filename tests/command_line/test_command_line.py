"""Dispatch, help, the man page and the completions."""
import os
import re
import subprocess
import signal

import pytest

import harness
from harness import massline

COMMANDS = ["run", "attach", "report", "print", "diff", "check", "export", "html", "top",
            "snapshot", "serve", "recover", "symbolize"]
MAN_PAGE = harness.ROOT / "docs" / "massline.1"
COMPLETION = harness.ROOT / "packaging" / "massline.bash"

# Drives the function as bash does. compopt works only under readline.
COMPLETE = r"""
source /usr/share/bash-completion/bash_completion
source "$1"
compopt() { :; }
COMP_LINE=$2 COMP_POINT=${#2}
COMP_WORDS=("${@:3}")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_massline
printf '%s\n' "${COMPREPLY[@]}"
"""


def complete(line):
    words = re.findall(r"=|[^ =]+", line) + [""] * line.endswith(" ")
    return harness.run(["bash", "-c", COMPLETE, "bash", COMPLETION, line, *words]).stdout.split()


def options_in_help(command):
    listed, _, ignored = massline(command, "--help").stdout.partition("Accepted, with no effect")
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", listed, re.M)
               + re.findall(r"--[\w-]+", ignored))


def test_version():
    assert re.fullmatch(r"massline \d+\.\d+\.\d+\n", massline("--version").stdout)
    assert massline("--tool=massif", "--version").stdout == massline("--version").stdout


def test_overview_lists_every_command():
    overview = massline("--help").stdout
    assert re.findall(r"^  (\w+)  ", overview.partition("Commands:")[2], re.M) == COMMANDS
    assert massline(status=2).stderr == overview == massline("help").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_opens_with_an_example(command):
    text = massline(command, "--help").stdout
    assert text.startswith("Example:\n") and f"massline {command}" in text.partition("Usage:")[0]
    assert text == massline("help", command).stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_man_page_and_the_completions(command):
    page = harness.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=9000n", MAN_PAGE])
    assert page.stderr == ""
    section = re.search(rf"^   massline {command} .*?(?=^ {{0,3}}\S)", page.stdout, re.M | re.S)[0]
    options = options_in_help(command)
    assert options - set(re.findall(r"--[\w-]+", section)) == {"--help"}
    offered = {word.rstrip("=") for word in complete(f"massline {command} --")}
    assert offered == options | {"--version"}


@pytest.mark.parametrize("kind, path", [("man", MAN_PAGE), ("bash", COMPLETION),
                                        ("conflicts", harness.ROOT / "docs" / "limits.md")])
def test_generated_parts_are_current(kind, path):
    text = path.read_text()
    rewritten = harness.run([harness.BUILD / "tools" / "reference", kind], input=text).stdout
    assert rewritten == text, "run `make reference`"


@pytest.mark.parametrize("line, expected", [
    ("massline re", ["report", "recover"]),
    ("massline --time-u", ["--time-unit="]),
    ("massline run --time-unit=", ["auto", "ms", "B", "i"]),
    ("massline run --depth=3 --stacks=y", ["yes"]),
    ("massline report pro", ["profile.json"]),
    ("massline run --depth=3 -q groff-that-is-not", []),
    ("massline run --depth=3 -q ls --almost", ["--almost-all"]),
    ("massline --depth=3 -- ls --almost", ["--almost-all"]),
])
def test_completion(line, expected, tmp_path):
    (tmp_path / "profile.json").touch()
    assert complete(line) == expected


@pytest.mark.parametrize("words", [["/bin/echo"], ["-q", "echo"], ["--", "echo"], ["run", "echo"],
                                   ["--tool=massif", "--num-callers=40", "echo"]])
def test_run_is_implied_and_leaves_the_program_its_options(words, tmp_path):
    assert massline(*words, "--help", "--version").stdout == "--help --version\n"
    assert list(tmp_path.glob("massif.out.*"))


def test_an_unknown_word_gets_a_hint():
    assert massline("ls", "-l", status=2).stderr == (
        "massline: unknown command 'ls'\n"
        "hint: to profile a program of that name: massline run ls ...\n")
    assert "did you mean 'report'?" in massline("reprot", status=2).stderr
    assert "\x1b" not in massline("a\x1b[31m", status=2).stderr


@pytest.mark.parametrize("words, status, cause", [
    (["--treshold=2", "/bin/true"], 125, "did you mean '--threshold'?"),
    (["run", "--depth=0", "/bin/true"], 125, "from 1 to 200, not '0'"),
    (["--tool=memcheck", "--leak-check=full", "/bin/true"], 125, "Valgrind"),
    (["print", "--treshold=2", "file"], 2, "did you mean '--threshold'?"),
    (["export", "file", "-o"], 2, "needs a value"),
    (["print"], 2, "print needs FILE"),
    (["snapshot", "a", "b"], 2, "'b' is one too many"),
    (["print", "--", "--help"], 1, "--help"),
])
def test_bad_usage_names_the_cause(words, status, cause):
    result = massline(*words, status=status)
    assert cause in result.stderr.splitlines()[0] and result.stdout == ""


@pytest.mark.parametrize("words, status", [(["print"], 1), (["report"], 1),
                                           (["export", "--format=massif"], 1),
                                           (["check", "--max-peak=1GiB"], 2)])
def test_a_full_disk_is_reported_once(words, status):
    profile = harness.profile(["ls"]).json_path
    with open("/dev/full", "w") as full:
        complaint, = massline(*words, profile, stdout=full, status=status).stderr.splitlines()
    assert "standard output" in complaint


def test_a_closed_pipe_is_quiet_even_if_the_signal_is_ignored():
    profile = harness.profile(["ls"]).massif_path
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        result = massline("print", profile, stdout=pipe, restore_signals=False, status=None)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")


@pytest.mark.parametrize("option", ["--leak-check=yes", "--stacks=yes", "--ignore-fn=f"])
def test_attach_refuses_what_needs_the_start(option):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as target:
        result = harness.massline("attach", option, target.pid, status=2)
    assert "cannot go with massline attach" in result.stderr


def test_a_bare_preload_warns_of_each_option_that_needs_the_launcher():
    result = harness.profile(["true"], "--allocator=jemalloc", "--error-exitcode=3", preload=True)
    assert result.stderr.count("cannot go with LD_PRELOAD") == 2
