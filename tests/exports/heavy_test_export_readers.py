"""Each export, read by the tool that it is for."""
import json
import re
from xml.etree import ElementTree

import pytest

import harness
from harness.views import LEDGER_CALLS, LEDGER_PEAK, export, ledger, with_odd_names

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
SVG = "{http://www.w3.org/2000/svg}"


def test_flamegraph():
    svg = harness.run(["perl", FLAMEGRAPH, "--minwidth=0"],
                      input=export("folded", with_odd_names()))
    assert svg.stderr == ""
    titles = [title.text for title in ElementTree.fromstring(svg.stdout).iter(SVG + "title")]
    frames = [re.fullmatch(r"(.*) \(([\d,]+) samples, .*\)", title).groups() for title in titles]
    # flamegraph.pl itself turns angle brackets into round ones.
    assert {("all", f"{LEDGER_PEAK:,}"), ('say "hi" \\N &amp: (b)', "7,000"),
            ("a:b?fn=c?[2J_12", "5,000"), ("(1) größe", "400")} <= set(frames)


def pprof_top(path, *selectors):
    export("pprof", path, "-o", "profile.pb.gz", *selectors)
    result = harness.run(["go", "tool", "pprof", "-top", "-nodefraction=0",
                          *([] if selectors else ["-unit=B"]), "profile.pb.gz"])
    assert result.stderr == ""
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+%  (.*)$", result.stdout, re.M)
    return {name: (int(own), int(total)) for own, total, name in rows}


def test_pprof():
    assert pprof_top(with_odd_names()) == {
        'say "hi" \\N &amp; <b>': (7000, 7000), "a;b?fn=c?[2J 12": (5000, 5000),
        "(1) größe": (400, 400), "copy_name": (6, 6), "main": (0, LEDGER_PEAK)}
    assert pprof_top(ledger().json_path, "--metric=calls")["main"] == (0, LEDGER_CALLS)


@pytest.mark.parametrize("options", [[], ["--top=2"]])
def test_graphviz(options):
    graph = export("dot", with_odd_names(), *options)
    nodes = json.loads(harness.run(["dot", "-Tdot_json"], input=graph).stdout)["objects"]
    assert sum(int(node["self"]) for node in nodes) == LEDGER_PEAK
    assert len(nodes) == (3 if options else 5)
    svg = harness.run(["dot", "-Tsvg"], input=graph)
    texts = [text.text for text in ElementTree.fromstring(svg.stdout).iter(SVG + "text")]
    assert 'say "hi" \\N &amp; <b>' in texts and svg.stderr == ""
