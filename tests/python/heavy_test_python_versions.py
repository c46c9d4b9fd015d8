"""All the tests of --python, on conda-forge's interpreters; and those that need more packages."""
import pytest

from harness import pythons, recorded
from test_python import *  # noqa: F401,F403


@pytest.fixture(params=["3.10", "3.12", "3.13", "3.14", "3.14t"])
def python(request):
    return pythons.Interpreter(pythons.from_conda(f"python{request.param}"))


def test_numpy_folds_into_the_line_that_calls_it():
    """Its arrays come from malloc, and a sort takes its buffer without the GIL."""
    result = pythons.Interpreter(pythons.DEBIAN).profile("""
        import numpy
        values = numpy.random.default_rng(1).random(1000000)  # array
        values.sort(kind="stable")  # sort
    """)
    recorded.assert_whole(result.json)
    found = pythons.by_line(result.json_path, metric="allocated")
    assert found[pythons.place("array")] == pytest.approx(8000000, rel=0.01)
    assert found[pythons.place("sort")] > 3000000


def test_a_debug_build_is_refused():
    result = pythons.Interpreter("/usr/bin/python3-dbg").profile("print(len(bytes(1000)))")
    assert result.stdout == "1000\n"
    assert recorded.warnings(result.json) == {"python_unsupported": 1}


def test_a_greenlet_is_the_root_of_its_stacks():
    result = pythons.Interpreter(pythons.DEBIAN).profile("""
        import greenlet, native
        def second():
            native.hold(1001001)
            starter.switch()
            native.hold(2002002)
        def first():
            started.switch()
        starter, started = greenlet.greenlet(first), greenlet.greenlet(second)
        native.call_back(starter.switch)
        started.switch()
        native.hold(4004004)
    """)
    recorded.assert_whole(result.json)
    assert pythons.stack_of(result.json_path, 3003003) == ("second", "hold")
    assert pythons.stack_of(result.json_path, 4004004) == ("<module>", "hold")
