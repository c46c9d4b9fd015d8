"""massif-visualizer reads massline's files, and massline reads those of other producers."""
import re
import subprocess
from pathlib import Path

import pytest

import harness
from harness import valgrind_massif


@pytest.fixture
def display():
    with harness.started(["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"],
                         stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        yield ":" + server.stdout.readline().decode().strip()
        server.terminate()


def viewer_loads(path, display):
    """The viewer runs on after an error, so only its title and its log tell how it went."""
    home = Path.cwd()
    env = {"DISPLAY": display, "HOME": home, "XDG_RUNTIME_DIR": home, "XDG_CONFIG_HOME": home,
           "LC_ALL": "C.UTF-8", "QT_QPA_PLATFORM": "xcb", "QT_XCB_GL_INTEGRATION": "none",
           "QT_FORCE_STDERR_LOGGING": 1, "DBUS_SESSION_BUS_ADDRESS": "disabled:", "KDE_DEBUG": 1}

    def has_title():
        windows = harness.run(["xwininfo", "-root", "-tree"], env=env, status=None).stdout
        return "Evaluation of" in windows

    def has_complained():
        return b"invalid line" in Path("viewer.log").read_bytes()

    with open("viewer.log", "w") as log, \
            harness.started(["massif-visualizer", path], env=env, stderr=log) as viewer:
        harness.wait_until(lambda: has_title() or has_complained() or viewer.poll() is not None,
                           "the viewer")
        return has_title() and not has_complained() and viewer.poll() is None


@pytest.mark.parametrize("options", [(), ("--pages-as-heap=yes", "--time-unit=ms"),
                                     ("--threshold=0", "--stacks=yes")], ids=" ".join)
def test_the_viewer_loads_a_profile(options, display):
    library = harness.compile_program("exact_library.c", "-shared", "-fPIC")
    program = harness.compile_program("exact_cxx.cc", library)
    run = harness.profile([program, "two\nlines"], *options)
    assert viewer_loads(run.massif_path, display)


def test_the_viewer_is_seen_to_refuse_a_bad_file(display):
    good = (harness.ROOT / "tests" / "stored" / "version-1.massif").read_text()
    Path("massif.out.bad").write_text(good.replace("\n n", "\nn"))
    assert not viewer_loads("massif.out.bad", display)


def test_heaptracks_massif_file_is_read_and_mended():
    harness.run(["heaptrack", "-o", "trace", "jq", "-n", "[range(200000) | tostring] | length"])
    harness.run(["heaptrack_print", "-M", "heaptrack.out", *Path().glob("trace.*")])
    sizes = re.findall(r"mem_heap_B=(\d+)", Path("heaptrack.out").read_text())
    harness.massline("export", "--format=massif", "heaptrack.out", "-o", "mended.out")
    mended = re.findall(r"mem_heap_B=(\d+)", Path("mended.out").read_text())
    assert sizes and mended == sizes
    valgrind_massif.assert_prints_alike("mended.out")


def test_valgrinds_xtree_report_is_read():
    valgrind_massif.write(harness.compile_program("massif_tree.c"), "--xtree-memory=full",
                          "--xtree-memory-file=xtree.ms")
    valgrind_massif.assert_prints_alike("xtree.ms")
