"""Allocators that Python's packages, and CPython itself, bring along; on conda-forge's builds."""
import pytest

import harness
from harness import pythons
from harness.recorded import MIB, warnings


def profile(environment, script, *options, **variables):
    return harness.profile([pythons.from_conda(environment), pythons.script(script)], *options,
                           env=variables)


@pytest.mark.parametrize("pool", ["mimalloc", "jemalloc"])
def test_pyarrow(pool):
    result = profile("pyarrow", """
        import pyarrow
        held = [pyarrow.allocate_buffer(50 << 20) for _ in range(4)]  # held
        print(pyarrow.default_memory_pool().backend_name)
    """, "--python=yes", ARROW_DEFAULT_MEMORY_POOL=pool)
    assert result.stdout == pool + "\n" and warnings(result.json) == {}
    found = pythons.by_line(result.json_path, metric="peak")
    assert found[pythons.place("held")] == pytest.approx(200 * MIB, rel=0.01)
    harness.massline("check", "--max-peak=50MiB", result.json_path, status=1)


@pytest.mark.parametrize("environment", ["python3.13", "python3.14", "python3.14t"])
def test_cpythons_own_mimalloc(environment):
    result = profile(environment, """
        import decimal  # It sets libmpdec's pointer to malloc to a wrapper.
        for _ in range(2):
            held = None
            held = [bytes(100) for _ in range(300000)], bytearray(60 << 20)
    """, PYTHONMALLOC=None if environment.endswith("t") else "mimalloc")
    assert warnings(result.json) == {}
    assert 98 * MIB < result.json["summary"]["peak_bytes"] < 115 * MIB


def test_threads_that_run_at_once_have_their_own_lines():
    """All but the first run copies of the bytecode."""
    result = profile("python3.14t", """
        import threading
        def work(held):
            all_here.wait()
            for _ in range(2000):
                held.append(bytes(1000))  # first
                held.append(bytes(3000))  # second
            all_here.wait()
        all_here, lists = threading.Barrier(4), [[] for _ in range(4)]
        threads = [threading.Thread(target=work, args=[held]) for held in lists]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """, "--python=yes")
    found = pythons.by_line(result.json_path, metric="allocated")
    assert warnings(result.json) == {}
    assert found[pythons.place("first")] == pytest.approx(8000 * 1049, rel=0.15)
    assert found[pythons.place("second")] == pytest.approx(8000 * 3049, rel=0.15)
