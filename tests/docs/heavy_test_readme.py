"""The README's ```sh blocks, and each `make` in its text, run as written in a fresh clone."""
import os
import re
import shutil

import harness
from harness.checkout import OUTSIDE_MAKE, clone

# The clone's tests are the ones now running, and the benchmark and the chroots take far longer than
# a test may. For those goals make only shows that it knows them. Nor may a test change the system:
# `make install` goes under a prefix of its own, with no sudo.
PRELUDE = r"""
set -e -o pipefail
sudo() { "$@"; }
make() {
    case " $* " in
    *" test "* | *" test-"* | *" lint "* | *" bench"* | *" fuzz"* | *" check-"*)
        command make --dry-run "$@" >/dev/null ;;
    *) command make "$@" ;;
    esac
}
set -x
"""


def test_every_command_runs(tmp_path):
    source = clone(tmp_path / "massline")
    readme = (source / "README.md").read_text()
    script = "\n".join(re.findall(r"^```sh\n(.*?)^```", readme, re.M | re.S)
                       + re.findall(r"`(make [^`]*)`", readme))
    assert "make deps demo" in script and "make test-deps test" in script and "LD_PRELOAD" in script

    home = tmp_path / "home"
    home.mkdir()
    env = {**OUTSIDE_MAKE, "MAKEFLAGS": f"-j{len(os.sched_getaffinity(0))}", "HOME": home,
           "PREFIX": home / ".local", "PATH": f"{home}/.local/bin:{os.environ['PATH']}"}
    result = harness.run(["bash", "-c", PRELUDE + script], cwd=source, env=env, timeout=900)
    assert "spike.c:" in result.stdout
    shutil.rmtree(source)
