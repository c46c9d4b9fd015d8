"""From a clone, the archive and the Debian package to a profile, with the build folder gone."""
import os
import shutil
import tarfile

import pytest

import harness
from harness.checkout import clone, make

INSTALLED = {"bin/massline", "lib/libmassline.so", "include/massline.h",
             "include/massline_gtest.h", "share/massline/pytest_massline.py",
             "share/man/man1/massline.1", "share/bash-completion/completions/massline"}


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def assert_profiles(prefix, folder):
    """With the launcher and with the bare library, from a link elsewhere to the command."""
    folder.mkdir()
    command = folder / "massline"
    command.symlink_to(prefix / "bin" / "massline")
    program = harness.compile_program("workflow_worker.c")
    harness.run([command, "run", "--json-out-file=launched.json", program, 5000], cwd=folder)
    # LD_PRELOAD cannot spell a space, but the search path can.
    harness.run([program, 5000], cwd=folder, env={
        "LD_LIBRARY_PATH": prefix / "lib", "LD_PRELOAD": "libmassline.so",
        "MASSLINE_OPTIONS": "--json-out-file=preloaded.json"})
    for name in ("launched.json", "preloaded.json"):
        holder = harness.function_named(harness.load_json(folder / name), "load_map")
        assert holder["self"]["bytes_at_peak"] == 5000
        assert "load_map" in harness.run([command, "report", folder / name]).stdout


def test_a_clone_installs_moves_and_packs(tmp_path):
    source = clone(tmp_path / "clone")
    build = make(source, "CC=gcc", "CFLAGS=-O2 -Werror", "LDFLAGS=-Wl,--build-id=0x1df1a65f")
    assert build.stderr == ""

    stage = tmp_path / "the stage"
    make(source, "install", f"DESTDIR={stage}", "PREFIX=/opt/x")
    assert files_under(stage) == {f"opt/x/{name}" for name in INSTALLED}
    for name in ("bin/massline", "lib/libmassline.so"):
        assert "ID: 1df1a65f" in harness.run(["readelf", "-n", stage / "opt/x" / name]).stdout
    make(source, "uninstall", f"DESTDIR={stage}", "PREFIX=/opt/x")
    assert files_under(stage) == set()

    make(source, "install", "PREFIX=~/.local", env={"HOME": tmp_path / "home"})
    make(source, "deb")
    package, = (source / "build").glob("massline_*.deb")
    harness.run(["dpkg-deb", "--extract", package, tmp_path / "unpacked"])
    harness.run(["sh", "-c", 'lintian --fail-on=error "$0" >&2', package])
    depends = harness.run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert all(name in depends
               for name in ("libc6", "libcapstone", "libdw1", "libjson-c5", "libunwind8"))
    shutil.rmtree(source)

    assert_profiles(tmp_path / "unpacked" / "usr", tmp_path / "from-package")
    assert_profiles(tmp_path / "home" / ".local", tmp_path / "from-home")
    moved = (tmp_path / "home" / ".local").rename(tmp_path / "moved to a space")
    assert_profiles(moved, tmp_path / "from-moved")


def test_the_archive_builds_with_clang_and_installs(tmp_path):
    make(clone(tmp_path / "clone"), "dist")
    archive, = (tmp_path / "clone" / "build").glob("massline-*.tar.gz")
    harness.run(["tar", "-xzf", archive])
    source, = tmp_path.glob("massline-*")
    assert source.name.replace("-", " ") == harness.massline("--version").stdout.strip()

    build = make(source, "install", "CC=clang", "CFLAGS=-O2 -Werror", f"PREFIX={tmp_path}/prefix")
    assert build.stderr == ""
    assert b"clang version" in (tmp_path / "prefix" / "lib" / "libmassline.so").read_bytes()
    make(source, "dist")
    with tarfile.open(archive) as first, tarfile.open(source / "build" / archive.name) as second:
        assert first.getnames() == second.getnames()
    shutil.rmtree(source)
    shutil.rmtree(tmp_path / "clone")
    assert_profiles(tmp_path / "prefix", tmp_path / "from-archive")


@pytest.mark.parametrize("setting, package", [("CC=no-such-compiler", "gcc"),
                                              ("CPPFLAGS=-nostdinc", "libdw-dev")])
def test_plain_make_names_a_missing_package(setting, package, tmp_path):
    result = make(harness.ROOT, f"BUILD={tmp_path}/build", setting, status=2)
    assert package in result.stderr and "make deps" in result.stderr
    assert os.listdir(tmp_path) == []
