"""Types and savings with libc++, Rust and other Pythons; and their benchmark."""
import re
import sys
from pathlib import Path

import pytest

import harness
import typed
from harness import pythons

RUST_BYTES = {"Box<Widget>": 204_800, "Vec<Twin>": 163_840, "Vec<Order>": 40_960,
              "String": 102_400, "Rc<Order>": 57_344, "Arc<Twin>": 57_344, "Vec<String>": 24_576}


def with_libcxx(file, level):
    home = Path(pythons.from_conda("python3.12")).parents[2] / "libcxx"
    return harness.compile_program(
        file, level, "-nostdinc++", "-nostdlib++", f"-isystem{home}/include/c++/v1",
        f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lc++", "-lc++abi", compiler="clang++")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_libcxx(level):
    typed.check_cxx_containers(harness.profile(with_libcxx("containers.cc", level)))


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust(level):
    harness.run(["/usr/bin/rustc", "-g", f"-Copt-level={level}", harness.source("containers.rs")])
    profiled = harness.profile(Path("containers").resolve(), "--inspect=yes")
    found = typed.types(profiled)
    assert {name: found.get(name) for name in RUST_BYTES} == RUST_BYTES
    assert {"HashMap<u32, Order>", "HashSet<u16>", "BTreeMap<u64, i32>",
            "VecDeque<f64>"} <= found.keys()
    promised = {(each["kind"], each["type"]): each["bytes"] for each in typed.savings(profiled)}
    # A string is left out if stale words elsewhere in memory give it another length.
    assert 100_000 <= promised["unused_capacity", "String"] <= 102_400
    # Rust grows by realloc, whose outgrown blocks are counted once the new one has 4 KiB.
    assert promised["regrowth", "Vec<Order>"] == 40 * (64 + 128 + 256 + 512)


@pytest.mark.parametrize("way, kind, measure", [
    ("growing_vector", "regrowth", "allocated_bytes"),
    ("roomy_vectors", "unused_capacity", "live_bytes"),
    ("roomy_strings", "unused_capacity", "live_bytes")])
def test_advice_on_libcxx(way, kind, measure):
    typed.follow_advice(with_libcxx("wasteful.cc", "-O1"), way, kind, typed.total(measure),
                        "--inspect=yes")


@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13", "3.14"])
def test_other_pythons(version):
    typed.check_python_objects(pythons.from_conda(f"python{version}"))


def test_the_benchmark_runs():
    table = harness.run([sys.executable, harness.TESTS / "bench" / "type_costs.py", "--repeats=1",
                         f"--build={harness.BUILD}", "--records=20000",
                         f"--program={harness.compile_program('typed_heap.cc')}"]).stdout
    assert re.search(r"^\| inspecting \|.* (9\d|100)% \|", table, re.M), table
