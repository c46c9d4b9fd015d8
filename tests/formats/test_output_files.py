"""What a run writes: JSON that passes its schema and agrees with the Massif file, put in place."""
import json
import os
import re
import resource
import signal
import stat
import subprocess
from pathlib import Path

import jsonschema
import pytest

import harness

SCHEMA = harness.ROOT / "docs" / "profile.schema.json"
STORED = harness.ROOT / "tests" / "stored" / "version-1"
EXPORT = ("export", "--format=massif", STORED.with_suffix(".json"), "-o")
EXPECTED = STORED.with_suffix(".massif")


def closed(schema):
    """The schema, but refusing keys that it does not describe."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    extends = "$ref" in schema or "bytes_at_peak" in schema.get("required", [])
    return {**schema, "additionalProperties": False} if "required" in schema and not extends \
        else schema


def validate(profile):
    schema = harness.load_json(SCHEMA)
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.Draft202012Validator(closed(schema)).validate(profile)


def column(profile, table, name):
    return [int(cell) for cell in profile[table][name].split(",")]


@pytest.mark.parametrize("options", [(), ("--time-unit=ms", "--stacks=yes"),
                                     ("--pages-as-heap=yes",), ("--ignore-fn=noise", "--depth=2")],
                         ids=" ".join)
def test_json_passes_its_schema_and_agrees_with_the_massif_file(options):
    run = harness.profile(harness.compile_program("massif_tree.c"), *options)
    validate(run.json)
    assert run.json["summary"]["peak_bytes"] == run.massif.peak.heap
    assert sum(entry["self"]["bytes_at_peak"] for entry in run.json["functions"]) \
        == run.massif.peak.tree.bytes
    changes, taken = column(run.json, "changes", "bytes"), 0
    for ours, theirs in zip(run.json["snapshots"], run.massif.snapshots, strict=True):
        time = ours["time_ns"] // 10 ** 6 if run.massif.time_unit == "ms" else ours["time_bytes"]
        assert (time, ours["heap_bytes"], ours["extra_bytes"], ours["stacks_bytes"] or 0) \
            == (theirs.time, theirs.heap, theirs.extra, theirs.stacks)
        taken += ours["change_count"]
        assert sum(changes[:taken]) == theirs.heap
    rewritten = harness.massline("export", "--format=massif", run.json_path).stdout
    assert rewritten == run.massif_path.read_text()


def test_a_failed_request_and_the_stored_profile_pass_the_schema():
    run = harness.profile(["/usr/bin/python3", "-S", "-c", "bytearray(1 << 60)"], status=1)
    assert run.json["failures"]["largest"]["size_bytes"] > 1 << 59
    validate(run.json)
    validate(harness.load_json(STORED.with_suffix(".json")))


def test_the_schema_refuses_a_wrong_profile():
    profile = harness.load_json(STORED.with_suffix(".json"))
    profile["functions"][0]["self"]["bytes_at_peak"] = "many"
    with pytest.raises(jsonschema.ValidationError):
        validate(profile)


def test_arguments_of_any_bytes_give_valid_files_and_come_back():
    run = harness.profile([harness.compile_program("massif_tree.c"), "caf\udce9", "é\n\"\\"])
    assert run.json["command"][1:] == ["caf\uefe9", "é\n\"\\"]
    assert run.massif.cmd.endswith(" caf\udce9 é \"\\")
    assert harness.massline("export", "--format=massif", run.json_path, text=False).stdout \
        == run.massif_path.read_bytes()


def test_a_file_is_replaced_through_its_link_and_keeps_its_mode():
    Path("real").write_text("old")
    Path("real").chmod(0o600)
    Path("link").symlink_to("real")
    harness.massline(*EXPORT, "link")
    assert Path("link").is_symlink() and Path("real").read_text() == EXPECTED.read_text()
    assert stat.S_IMODE(Path("real").stat().st_mode) == 0o600
    assert sorted(os.listdir()) == ["link", "real"]


def test_a_failed_write_leaves_the_old_file():
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    Path("out").write_text("old")
    result = harness.massline(*EXPORT, "out", status=1, preexec_fn=limit_file_size)
    assert "cannot write 'out': File too large" in result.stderr
    assert os.listdir() == ["out"] and Path("out").read_text() == "old"


def test_pipes_and_devices_are_written_in_place():
    os.mkfifo("pipe")
    with harness.started(["cat", "pipe"], stdout=subprocess.PIPE) as reader:
        harness.massline(*EXPORT, "pipe")
        assert reader.stdout.read() == EXPECTED.read_bytes()
    assert "No space left" in harness.massline(*EXPORT, "/dev/full", status=1).stderr
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        harness.massline(*EXPORT, "/dev/stdout", stdout=log)
    assert Path("log").read_text() == "earlier\n" + EXPECTED.read_text()


def test_the_manuals_jq_examples():
    profile = harness.load_json(STORED.with_suffix(".json"))
    Path("profile.json").symlink_to(STORED.with_suffix(".json"))
    manual = (harness.ROOT / "docs" / "formats.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL))
    lines = harness.run(["sh", "-ec", script]).stdout.splitlines()
    assert int(lines[0]) == profile["summary"]["peak_bytes"]
    assert lines[1].endswith(" inner_wrapper")
    assert json.loads(lines[-1]) == column(profile, "sites", "bytes_at_peak")
