"""Fixtures for all tests. Being here, this file also puts `harness` on the import path."""
import contextlib
import functools
import os
import shutil
import signal
import tempfile

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def program_cache(tmp_path_factory):
    """One folder of compiled programs for the whole run, shared by xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    harness.use_program_cache(base.parent if "PYTEST_XDIST_WORKER" in os.environ else base)


@contextlib.contextmanager
def temporary_folder():
    """A new $TMPDIR, and so a new place for recordings. Its path is short enough for sockets."""
    folder = tempfile.mkdtemp(prefix="ml")
    os.chmod(folder, 0o1777)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        yield
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def shared_recordings():
    """Keeps the recordings of fixtures that outlast a test out of the user's own place."""
    with temporary_folder():
        yield


@pytest.fixture(autouse=True)
def own_recordings():
    with temporary_folder():
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every test starts in an empty folder, without the caller's options or terminal size."""
    monkeypatch.chdir(tmp_path)
    for name in ("MASSLINE_OPTIONS", "VALGRIND_OPTS", "DEBUGINFOD_URLS", "COLUMNS", "LINES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session", autouse=True)
def terminal_signals():
    """Background jobs and nohup ignore these, and the tests' programs would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def time_limit(request):
    """Bounds every wait of a test, be it a read from a pipe. It repeats, for the cleaning up."""
    def give_up(*_):
        pytest.fail(f"still waiting after {seconds} s")

    is_heavy = not request.path.name.startswith("test_")
    seconds = harness.TIMEOUT_SECONDS * (12 if is_heavy else 2) \
        + int(os.environ.get("FUZZ_SECONDS", 0))
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds, harness.TIMEOUT_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(params=["launcher", "preload"])
def profile_both_ways(request):
    """harness.profile, once with the launcher and once with a bare LD_PRELOAD."""
    return functools.partial(harness.profile, preload=request.param == "preload")


def pytest_configure():
    """pytest imports a test file by its bare name, but would notice a clash only in a whole run."""
    names = [path.name for path in harness.TESTS.glob("*/*test_*.py")]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise pytest.UsageError(f"several test files are named {', '.join(sorted(repeated))}")


def pytest_unconfigure(config):
    """Ends the output with the totals, in which a cmocka program counts as its cases."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats and "PYTEST_XDIST_WORKER" not in os.environ:
        passed = sum(dict(report.user_properties).get("cases", 1)
                     for report in reporter.stats.get("passed", []))
        failed = sum(len(reporter.stats.get(outcome, [])) for outcome in ("failed", "error"))
        print(f"{passed} passed, {failed} failed")
