"""Nearly all the RSS of real programs is explained, and collected heaps leave no verdict open."""
import collections
from pathlib import Path

import harness
from harness import views
from harness.recorded import MIB


def resident(path):
    section = views.as_json("report", path, "--metric=resident", "--top=0")["metrics"]["resident"]
    by_name = collections.Counter()
    for entry in section["functions"]:
        by_name[entry["name"]] += entry["value"]
    assert by_name.get("[unexplained]", 0) < section["total"] / 10
    return by_name


def test_numpy():
    Path("job.py").write_text("import numpy\n"
                              "def unused(): return numpy.zeros(400 << 17)\n"
                              "def used(): return numpy.ones(100 << 17)\n"
                              "arrays = unused(), used()\n")
    path = harness.profile(["/usr/bin/python3", "job.py"], "--python=yes").json_path
    found = resident(path)
    assert found["used"] > 90 * MIB and found.get("unused", 0) < 10 * MIB
    assert views.first_function(views.report(path), "Resident: ") == "used"


def test_node():
    script = "a = []; for (i = 0; i < 1e6; i++) a.push({i, text: 'x' + i})"
    result = harness.profile(["node", "-e", script])
    assert max(resident(result.json_path).values()) > 40 * MIB
    harness.massline("check", result.json_path,
                     f"--max-peak={result.json['summary']['peak_bytes'] + MIB}")


def test_the_jvm():
    Path("Main.java").write_text("class Main { public static void main(String[] words) {"
                                 " java.util.Arrays.fill(new long[10000000], 1); } }")
    result = harness.profile(["java", "Main.java"])
    assert max(resident(result.json_path).values()) > 40 * MIB
    harness.massline("check", result.json_path,
                     f"--max-peak={result.json['summary']['peak_bytes'] + MIB}")
