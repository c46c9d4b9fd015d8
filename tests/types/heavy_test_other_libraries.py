"""Types from the stacks of libc++ and of Rust."""
from pathlib import Path

import pytest

import harness
import typed
from harness import pythons

RUST_BYTES = {"Box<Widget>": 204_800, "Vec<Twin>": 163_840, "Vec<Order>": 40_960,
              "String": 102_400, "Rc<Order>": 57_344, "Arc<Twin>": 57_344, "Vec<String>": 24_576}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_libcxx(level):
    home = Path(pythons.from_conda("python3.12")).parents[2] / "libcxx"
    program = harness.compile_program(
        "containers.cc", level, "-nostdinc++", "-nostdlib++", f"-isystem{home}/include/c++/v1",
        f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lc++", "-lc++abi", compiler="clang++")
    typed.check_cxx_containers(harness.profile(program))


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust(level):
    harness.run(["/usr/bin/rustc", "-g", f"-Copt-level={level}", harness.source("containers.rs")])
    found = typed.types(harness.profile(Path("containers").resolve()))
    assert {name: found.get(name) for name in RUST_BYTES} == RUST_BYTES
    assert {"HashMap<u32, Order>", "HashSet<u16>", "BTreeMap<u64, i32>",
            "VecDeque<f64>"} <= found.keys()
