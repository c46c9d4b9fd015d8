"""debuginfod is asked only on request. The server is the real one, on loopback."""
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import harness
from harness import massif_file, stripped


def serves(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return response.status == 200
    except (urllib.error.URLError, ConnectionError):
        return False


@pytest.fixture
def served():
    """A stripped binary, and the environment that leads to a server with its debug file."""
    binary = stripped.build()
    stripped.strip(binary, "store/prog.debug")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    fence = harness.compile_program("loopback_only.c", "-shared", "-fPIC")
    with harness.started(["debuginfod", "-p", port, "-d", ":memory:", "-F", "store"],
                         env={"LD_PRELOAD": fence}):
        harness.wait_until(lambda: serves(f"{url}/buildid/{stripped.build_id(binary)}/debuginfo"),
                           "the server's index")
        yield binary, {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": Path.cwd() / "cache",
                       "no_proxy": "127.0.0.1"}


def test_only_symbolize_with_the_option_asks(served):
    binary, environment = served
    run = harness.profile(binary, env=environment)
    harness.massline("symbolize", run.json_path, "--massif-out-file=bare", env=environment)
    assert stripped.innermost_places(massif_file.parse("bare"))[5000] == f"??? (in {binary})"
    assert not Path("cache").exists()

    harness.massline("symbolize", run.json_path, "--massif-out-file=named", "--debuginfod",
                     env=environment)
    assert stripped.chains(massif_file.parse("named")) == stripped.NAMED_CHAINS


def test_a_run_with_the_option_asks(served, profile_both_ways):
    binary, environment = served
    run = profile_both_ways(binary, "--debuginfod", env=environment)
    assert stripped.chains(run.massif) == stripped.NAMED_CHAINS
