"""Loading a profile: files as people save them, files cut short, bad files and the limits."""
import gzip
import json
import lzma
import random
import re
from pathlib import Path

import pytest

import harness
from harness import valgrind_massif

STORED = harness.ROOT / "tests" / "stored"
HEADER = b"desc: (none)\ncmd: ./program\ntime_unit: B\n"
SNAPSHOT = (b"snapshot=0\ntime=0\nmem_heap_B=8\nmem_heap_extra_B=0\nmem_stacks_B=0\n"
            b"heap_tree=detailed\n")
RULE = b"#-----------\nsnapshot="


def stored(suffix):
    return (STORED / f"version-1.{suffix}").read_bytes()


def read(data, *command, status=0):
    result = harness.massline(*(command or ["print"]), "-", input=data, text=False, status=status)
    return result.stdout, result.stderr.decode(errors="replace")


def refusal(data):
    stdout, stderr = read(data, status=1)
    assert stdout == b"" and stderr.startswith("massline: standard input")
    return stderr


def edited(edit):
    profile = json.loads(stored("json"))
    edit(profile)
    return json.dumps(profile, indent=1).encode()


def set_cell(table, column, row, value):
    def edit(profile):
        cells = profile[table][column].split(",")
        cells[row] = str(value)
        profile[table][column] = ",".join(cells)
    return edit


def test_the_stored_profile_still_gives_its_massif_file():
    assert read(stored("json"), "export", "--format=massif") == (stored("massif"), "")


@pytest.mark.parametrize("options", [("--threshold=0",), ("--stacks=yes",),
                                     ("--pages-as-heap=yes",)], ids=" ".join)
def test_valgrinds_file_is_rewritten_unchanged(options):
    data = valgrind_massif.write(harness.compile_program("massif_tree.c"), *options).read_bytes()
    rewritten, said = read(data, "export", "--format=massif")
    # Whether Valgrind's highest snapshot has a tree depends on the C library.
    assert rewritten == data and re.fullmatch(r"(warning: -: the highest snapshot.*\n)?", said)


SAVED_AS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "no final newline": lambda data: data[:-1],
    "gzip": gzip.compress,
    "all at once": lambda data: gzip.compress(b"\xef\xbb\xbf" + data[:-1].replace(b"\n", b"\r\n")),
}


@pytest.mark.parametrize("suffix", ["massif", "json"])
@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_another_way(form, suffix):
    Path("saved").write_bytes(SAVED_AS[form](stored(suffix)))
    result = harness.massline("export", "--format=massif", "saved", text=False)
    assert (result.stdout, result.stderr) == (stored("massif"), b"")
    assert read(Path("saved").read_bytes()) == read(stored(suffix))


@pytest.mark.parametrize("arguments", [
    ["-S", "."], ["-c", "."], ["--tab", "-a", "."], ["del(.functions)"],
    ['.note = {"a": ["}", "\\"", {}]} | .snapshots[].new = [1] | .sites.new = "x"'],
], ids=" ".join)
def test_json_that_went_through_jq(arguments):
    data = harness.run(["jq", *arguments], input=stored("json"), text=False).stdout
    assert read(data) == read(stored("json"))


def test_valgrind_writes_a_commands_newlines_raw():
    path = valgrind_massif.write(["/bin/true", "two\nlines"])
    assert b"Command:            /bin/true two lines\n" in read(path.read_bytes())[0]


def test_a_massif_file_cut_anywhere_gives_its_whole_snapshots():
    data = stored("massif")
    starts = [match.start() for match in re.finditer(RULE, data)]
    rng = random.Random(1)
    for _ in range(60):
        whole = rng.randrange(1, len(starts) - 1)
        last_line = data.rindex(b"\n", 0, starts[whole + 1] - 1)
        stdout, stderr = read(data[:rng.randint(starts[whole] + 2, last_line + 3)])
        assert stdout == read(data[:starts[whole]])[0] and "cut short" in stderr
    assert "cut short" in read(data[:-3])[1]
    assert "before its first whole snapshot" in refusal(data[:starts[0] + 30])


def test_json_cut_anywhere_gives_what_is_whole():
    data = stored("json")
    first_end = data.index(b"},", data.index(b'"snapshots"')) + 1
    rng = random.Random(1)
    for cut in [rng.randrange(1, first_end) for _ in range(20)]:
        assert "before its first whole snapshot" in refusal(data[:cut])
    for cut in [rng.randrange(first_end, len(data) - 2) for _ in range(40)]:
        stdout, stderr = read(data[:cut])
        count = len(re.findall(rb'"change_count":\d+}', data[:cut]))
        assert f"Number of snapshots: {count}\n".encode() in stdout and "cut short" in stderr
    assert read(data[:data.index(b'"functions"') + 50])[0] == read(data)[0]


@pytest.mark.parametrize("suffix", ["massif", "json"])
def test_a_gzip_file_cut_short_is_incomplete(suffix):
    data = gzip.compress(stored(suffix))
    assert "cut short" in read(data[:-100])[1]
    read(data[:-100], "check", "--max-peak=1GiB", status=2)


@pytest.mark.parametrize("data, message", [
    (b"", "the file is empty"),
    (b"hello\n", ":1: not a profile"),
    (b"\0" * 1000, ":1: not a profile"),
    (b"massline record\0\1", "massline recover"),
    (b"\x7fELF\2\1", "it is a program"),
    (lzma.compress(HEADER), "compressed with xz"),
    (HEADER.decode().encode("utf-16"), "UTF-16"),
    (HEADER.replace(b"\n", b"\r"), "end in CR"),
    (gzip.compress(HEADER + SNAPSHOT)[:-8] + b"12345678", "gzip data is damaged"),
    (b"desc: x\ntime_unit: B\n", ":2: expected 'cmd:'"),
    (HEADER.replace(b": B", b": days"), ":3: expected 'time_unit:' and i, ms, s or B"),
    (HEADER + SNAPSHOT.replace(b"=8", b"=8k"), ":6: expected 'mem_heap_B=' and a number"),
    (HEADER + SNAPSHOT.replace(b"time=0", b"time=-1"), ":5: expected 'time=' and a number"),
    (HEADER + SNAPSHOT.replace(b"=8", b"=" + b"9" * 30), ":6: the number is larger than"),
    (HEADER + SNAPSHOT + b"n1: 8 root\n" + SNAPSHOT, ":11: expected a tree node"),
    (HEADER + SNAPSHOT + b"n0: 8 root\n n0: 8 f\n", ":11: expected 'snapshot='"),
    (HEADER + SNAPSHOT + b"n0: 8 r\0\n", ":10: the line holds a NUL byte"),
    (b'{"traceEvents": []}', "not a massline profile"),
    (b'{"format": "massline",\n"version": 2, "new": 1}', ":2: the profile has format version 2"),
    (b'{"format": "massline"\n\n"version": 1}', ":3: bad JSON: expected ','"),
    (b'{"format": "massline", "version": 1,\n"command": [a]}', ":2: bad JSON"),
    (b'{"format": "massline", "version": 1,\n"command": ["a"], "pid": 12x}', ":2: bad JSON"),
    (b'{"format": "massline", "version": 1}\n{}', ":2: more text follows"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_files_get_their_line_and_cause(data, message):
    assert message in refusal(data)


def test_text_beyond_ascii_is_read_as_it_stands():
    data = stored("json").replace(b'"descend"', '"größe_€"'.encode())
    assert "größe_€".encode() in read(data)[0]


@pytest.mark.parametrize("edit, message", [
    (lambda profile: profile.pop("stacks"), "'stacks' is missing"),
    (lambda profile: profile.update(snapshots=[]), "no snapshots"),
    (lambda profile: profile["snapshots"][1].update(heap_bytes=-1), "'heap_bytes' in 'snapshots'"),
    (lambda profile: profile["snapshots"][1].update(time_bytes=10 ** 12), "time of snapshot 2"),
    (lambda profile: profile["snapshots"][0].update(peak=True), "second peak"),
    (lambda profile: profile["snapshots"][0].update(change_count=2 ** 63), "changes that do not"),
    (lambda profile: profile["sites"].update(count=10 ** 7), "fewer rows than"),
    (lambda profile: profile["sites"].update(thread="0"), "comma-separated integers"),
    (lambda profile: profile["summary"].update(failed_allocations=1), "'failures' must be"),
    (set_cell("locations", "function", 0, 9999), "name 9999"),
    (set_cell("frames", "module", 0, 9999), "frame 0 refers to a module"),
    (set_cell("frames", "location_count", 0, -1), "frame 0 refers to locations"),
    (set_cell("frames", "kind", 0, 3), "unknown kind"),
    (set_cell("stacks", "caller_back", 2, 0), "the caller of stack 2"),
    (set_cell("stacks", "frame", 2, -1), "stack 2 refers to a frame"),
    (set_cell("sites", "stack_step", 0, 9999), "site 0 refers to"),
    (set_cell("sites", "frees", 0, 2 ** 62), "past 2^60"),
    (set_cell("changes", "site_step", 0, 9999), "change 0 refers to"),
    (set_cell("changes", "bytes", 0, -1), "fewer than 0 bytes"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_json_that_breaks_the_model_is_refused(edit, message):
    assert message in refusal(edited(edit))


def test_a_missing_file_and_a_folder_are_named():
    assert "'none': No such file" in harness.massline("print", "none", status=1).stderr
    assert ".: Is a directory" in harness.massline("print", ".", status=1).stderr


def chain(depth):
    return HEADER + SNAPSHOT + b"n1: 8 f\n" * depth + b"n0: 8 main\n"


def test_limits():
    assert b"(8B) main" in read(chain(3000))[0]
    read(chain(16384), "report")
    assert "deeper than the limit of 16384" in refusal(chain(16385))
    assert "longer than the limit of 16 MiB" in refusal(
        gzip.compress(b"desc: " + b"x" * (17 << 20), 1))
    assert "more values than the limit" in refusal(
        b'{"format": "massline", "version": 1, "command": [' + b"{}," * 10 ** 6 + b"{}]}")
    comb = b"".join(b"n2: %d f\nn0: 1 g\n" % size for size in range(16000, 0, -1))
    assert "more frames in all than the limit" in refusal(
        HEADER + SNAPSHOT.replace(b"=8", b"=16000") + comb + b"n0: 0 f\n")
    with open("huge", "wb") as huge:
        huge.truncate(3 << 30)
    assert "larger than the limit of 2 GiB" in harness.massline("print", "huge", status=1).stderr


def test_raw_heaptrack_data_gets_the_command_that_converts_it():
    raw = b"v 10400 3\nX ./program\n"

    def zstd_frame(data):
        """Of one stored block."""
        return b"\x28\xb5\x2f\xfd\x00\x00" + (len(data) << 3 | 1).to_bytes(3, "little") + data

    for data in (raw, gzip.compress(raw), zstd_frame(raw)):
        assert "heaptrack_print -M" in refusal(data)
    assert "zstdcat" in refusal(zstd_frame(b"desc: (none)\n"))


def test_a_run_with_more_inlined_calls_than_the_limit_can_be_read():
    inlined = "static inline __attribute__((always_inline)) void"
    Path("deep.c").write_text(
        "#include <stdlib.h>\nvoid *volatile kept;\nvoid descend(int depth);\n"
        f"{inlined} step0(int depth) {{ descend(depth - 1); }}\n"
        + "".join(f"{inlined} step{i + 1}(int depth) {{ step{i}(depth); }}\n" for i in range(20))
        + "void descend(int depth) { if (depth) step20(depth); else kept = malloc(12345); }\n"
        "int main(void) { descend(1000); }\n")
    run = harness.profile(harness.compile_program(Path("deep.c").resolve(), "-O0"))
    assert [warning["code"] for warning in run.json["warnings"]] == ["inlined_calls_dropped"]
    for name in ("main", "descend", "step0"):
        assert run.function(name)["total"]["bytes_at_peak"] == 12345
    harness.massline("symbolize", run.json_path)
    harness.massline("check", run.json_path, "--max-peak=12345")
