"""The tests that test_adapters.py runs under the plug-in. The name of each says how it must end."""
import ctypes
import unittest

import pytest

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
kept = []


@pytest.fixture
def large():
    return bytearray(8 << 20)


@pytest.mark.massline(max_peak=0, max_live=0, max_allocations=0)
def test_passes_with_nothing(large):
    pass


@pytest.mark.massline(max_peak="3MiB", max_live="16KiB")
@pytest.mark.parametrize("size", [1 << 20])
def test_passes_with_garbage(size):
    cycle = [bytearray(size)]
    cycle.append(cycle)


@pytest.mark.massline(max_peak="1MiB")
@pytest.mark.parametrize("count", [100000])
def test_fails_by_small_objects(count):
    len([object() for _ in range(count)])  # SMALL


@pytest.mark.massline(max_live="1MiB")
def test_fails_by_native_memory():
    kept.append(libc.malloc(2 << 20))  # NATIVE


@pytest.mark.massline(max_allocations=100)
class TestInAClass(unittest.TestCase):
    def test_fails_by_calls(self):
        for _ in range(1000):
            object()  # CALLS

    @pytest.mark.massline(max_allocations=5000)
    def test_passes_by_its_own_marker(self):
        for _ in range(1000):
            object()


@pytest.mark.massline(max_peak="1MiB")
def test_fails_though_a_region_stays_open():
    bytearray(2 << 20)
    if hasattr(libc, "massline_api_enter_region"):
        libc.massline_api_enter_region(b"open")


@pytest.mark.massline(max_peek="1MiB")
def test_fails_by_a_typing_error():
    pass


def test_passes_with_no_budget():
    bytearray(4 << 20)
