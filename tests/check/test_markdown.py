"""--markdown, as GitHub's own renderer reads it."""
import re

import pytest

import harness
from harness import massline
from harness.views import edited, ledger

NAME = "``` <img src=x> @team #1 [a](b) ````\n```"


def rendered(*arguments, **options):
    comment = massline(*arguments, "--markdown", env={"LC_ALL": "C"}, **options).stdout
    return harness.run(["cmark-gfm", "--unsafe", "-e", "autolink"], input=comment).stdout


def renamed(profiled):
    def rename(document):
        document["names"] = [NAME if n == "build_tree" else n for n in document["names"]]
        document["command"] = [NAME]
    return edited(profiled, rename)


@pytest.mark.parametrize("command, status, verdict", [
    (["check", "--max-peak=1"], 1, "over budget"), (["report"], 0, "peak heap 12.1 KiB"),
    (["diff", "--metric=peak"], 0, "At the peak: 12.1 KiB")])
def test_the_verdict_comes_first_and_names_stay_text(command, status, verdict):
    path = renamed(ledger())
    if command[0] == "diff":
        command = [*command, ledger().json_path]
    page = rendered(*command, path, "--short-names=no", status=status)
    assert re.match(f"<p><strong>massline: [^<]*{verdict}", page)
    assert "&lt;img src=x&gt; @team" in page
    outside = re.sub(r"<pre[^>]*><code[^>]*>.*?</code></pre>", "", page, flags=re.S)
    assert "team" not in outside and "img" not in outside


def test_every_outcome_has_a_comment():
    path = ledger().json_path
    assert "within budget" in rendered("check", path, "--max-peak=1GiB")
    page = rendered("check", path, "--focus=region:none", "--max-peak=1", status=2)
    assert "undecided" in page and "matches no region" in page
    assert "no differences" in rendered("diff", path, path)
    for command in (["check", "--max-peak=1"], ["report"], ["diff", path]):
        assert "--json" in massline(*command, path, "--markdown", "--json", status=2).stderr
