"""The program sees what it would have seen, and bad input is refused before it starts."""
import os
import pty
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import recorded

pytestmark = pytest.mark.recorder


@pytest.fixture
def surroundings():
    return harness.compile_program("surroundings.c", "-fno-builtin")


def unusual_start():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
    os.umask(0o027)


@pytest.mark.parametrize("start", [None, unusual_start, lambda: os.close(0), lambda: os.close(2)],
                         ids=["plain", "unusual", "no stdin", "no stderr"])
def test_the_program_sees_no_difference(profile_both_ways, surroundings, start):
    command = [surroundings, "two words", "", "--help", "$HOME", "\udcff\n"]
    with open(os.devnull) as extra:
        options = dict(input="some input\n", status=42, preexec_fn=start,
                       pass_fds=[extra.fileno()])
        native = harness.run(command, **options)
        result = profile_both_ways(command, "-q", **options)
    assert (result.stdout, result.stderr) == (native.stdout, "")
    assert recorded.ending(result.json) == ("exit", 42)


def test_the_environment_gains_only_two_variables(profile_both_ways):
    added = set(profile_both_ways(["env", "-0"]).stdout.split("\0")) ^ set(
        harness.run(["env", "-0"]).stdout.split("\0"))
    assert {entry.split("=")[0] for entry in added} - {"MASSLINE_OPTIONS"} == {
        "LD_PRELOAD", "MASSLINE_RUN"}


def test_a_pipe_closes_when_the_program_closes_it():
    with recorded.running(["sh", "-c", "echo $$; exec >&-; read line; exit 0"]) as launcher:
        assert launcher.stdout.read() == ""
        launcher.stdin.close()
        assert launcher.wait() == 0


def test_a_stderr_that_nobody_reads_costs_nothing(profile_both_ways, surroundings):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as stderr:
        assert profile_both_ways(surroundings, stderr=stderr, status=42).json["complete"]


def test_the_closing_lines_reach_a_terminal_that_the_program_has_closed():
    screen, device = pty.openpty()
    with open(screen, "rb", 0) as screen, open(device, "wb", 0) as device:
        harness.run(["sh", "-c", 'LD_PRELOAD="$0" cat /dev/null; exit', harness.LIBRARY],
                    stderr=device)
        device.write(b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += screen.read(999)
    assert b"peak heap" in shown


def test_beside_a_preload_that_wraps_libc_and_allocates(profile_both_ways):
    wrapper = harness.compile_program("wrapping_preload.c", "-shared", "-fPIC")
    bare = profile_both_ways.keywords["preload"]
    env = {"LD_PRELOAD": f"{harness.LIBRARY}:{wrapper}" if bare else wrapper}
    result = profile_both_ways([harness.compile_program("deaths.c"), "die", "_exit"], env=env,
                               status=7)
    assert recorded.figure(result.json, "spike", "bytes_at_peak") == 8 * recorded.MIB
    assert recorded.figure(result.json, "start_meddling") == 123
    assert result.json["summary"]["duration_ns"] < 1e15


def test_a_program_that_never_allocates_gets_a_profile(profile_both_ways):
    assert profile_both_ways("true").json["summary"]["allocations"] == 0


def test_a_script_without_an_interpreter_line_goes_to_the_shell():
    Path("script").write_text("echo $1\n")
    Path("script").chmod(0o755)
    assert harness.profile(["./script", "word"]).stdout == "word\n"


def test_a_library_in_a_folder_that_ld_preload_cannot_spell():
    for path in (harness.MASSLINE, harness.LIBRARY):
        folder = Path("a b:c", path.parent.name)
        folder.mkdir(parents=True)
        shutil.copy(path, folder)
    result = harness.run(["a b:c/bin/massline", "run", "printenv", "LD_PRELOAD"])
    shutil.rmtree(Path(result.stdout.strip()).parent)
    assert "peak heap" in result.stderr


def test_a_library_without_its_command_says_what_to_do():
    shutil.copy(harness.LIBRARY, ".")
    result = harness.run(["true"], env={"LD_PRELOAD": "./libmassline.so"})
    assert f"massline recover {recorded.recordings(Path.cwd())[0]}\n" in result.stderr


@pytest.mark.parametrize("words, status, cause", [
    (["./absent"], 127, "No such file"),
    (["no-such-command"], 127, "command not found"),
    (["./plain"], 126, "Permission denied"),
    (["./folder"], 126, "Is a directory"),
    (["./noise"], 126, "Exec format error"),
    (["./orphan"], 127, "interpreter is missing"),
    (["--depht=3", "./marks"], 125, "--depth"),
    (["--depth=0", "./marks"], 125, "--depth"),
    (["--time-unit=weeks", "./marks"], 125, "weeks"),
    (["--massif-out-file=absent/m", "./marks"], 125, "No such file"),
    (["--json-out-file=folder", "./marks"], 125, "Is a directory"),
    (["--json-out-file=plain/j", "./marks"], 125, "Not a directory"),
    (["--massif-out-file=/proc/m", "./marks"], 125, "cannot write"),
    (["--massif-out-file=%q{UNSET_VARIABLE}", "./marks"], 125, "UNSET_VARIABLE"),
    (["--massif-out-file=m", "--json-out-file=m", "./marks"], 125, "both"),
    (["--massif-out-file=marks", "./marks"], 125, "overwrite the program"),
    (["--log-file=absent/log", "./marks"], 125, "No such file"),
    (["--recording-dir=absent", "./marks"], 125, "No such file"),
    (["--allocator=plain", "./marks"], 125, "shared library"),
])
def test_bad_input_is_refused_in_one_line(words, status, cause):
    os.mkdir("folder")
    Path("plain").touch()
    for name, text in [("marks", "#!/bin/sh\n: >started"), ("noise", "\0\1"),
                       ("orphan", "#!/absent")]:
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    before = sorted(os.listdir())
    result = harness.massline("run", *words, status=status)
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert result.stdout == "" and sorted(os.listdir()) == before


@pytest.mark.parametrize("option", ["--depht=3", "--massif-out-file=absent/m"])
def test_under_a_bare_preload_bad_input_leaves_the_program_unprofiled(option):
    result = harness.run(["sh", "-c", "/bin/echo hello; exit 3"], status=3,
                         env=harness.preload_environment(option))
    assert result.stdout == "hello\n" and not os.listdir()
    assert "unprofiled" in result.stderr and result.stderr.count("\n") == 1


def test_the_library_exports_and_needs_only_what_is_listed():
    def symbols(which):
        return {line.split()[-1].split("@")[0]
                for line in harness.run(["nm", "-D", which, harness.LIBRARY]).stdout.splitlines()}

    listed = (Path(__file__).parent / "exported_symbols.txt").read_text().split()
    assert symbols("--defined-only") == set(listed)
    assert not symbols("--undefined-only") & {"__tls_get_addr", "backtrace", "_Unwind_Backtrace"}
    dynamic = subprocess.check_output(["readelf", "-d", harness.LIBRARY], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    assert "BIND_NOW" in dynamic


def test_the_manual_lists_every_system_call():
    sources = [*harness.ROOT.glob("preload/*/*.[ch]"), *harness.ROOT.glob("common/*.[ch]")]
    used = {name for path in sources
            for name in re.findall(r"(?:call|unchecked)\(\s*SYS_(\w+)", path.read_text())}
    own_calls = (harness.ROOT / "common/own_calls.h").read_text()
    listed = set(re.findall(r"SYS_(\w+)", own_calls))
    section = (harness.ROOT / "docs" / "limits.md").read_text().partition("## System calls")[2]
    assert used - listed == set() == listed - set(re.findall(r"`(\w+)`", section))
