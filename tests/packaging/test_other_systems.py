"""What the build does on systems that are not at hand, with stand-ins for their tools and files."""
import os
import re
import shutil
from pathlib import Path

import pytest

import harness
from harness.checkout import make

SCRIPTS = harness.ROOT / "scripts"


def system_with(**tools):
    """A PATH that has the usual utilities, and these shell scripts as its package manager."""
    folder = Path("bin").resolve()
    folder.mkdir()
    for name in ("awk", "sed"):
        (folder / name).symlink_to(shutil.which(name))
    for name, script in {"id": "echo 0", **tools}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return {"PATH": folder}


@pytest.mark.parametrize("tools, wanted", [
    ({"rpm": '[ "$3" = gcc ]', "dnf": 'echo "$@"'}, "binutils-devel elfutils-devel tmux"),
    ({"pacman": 'case $1 in --deptest) [ "$2" = gcc ] ;; *) echo "$@" ;; esac'},
     "binutils libelf tmux")], ids=["dnf", "pacman"])
def test_missing_packages_are_installed_by_their_local_names(tools, wanted):
    packages = ["gcc", "libc6-dbg", "libiberty-dev", "libdw-dev", "tmux"]
    result = harness.run([SCRIPTS / "install-packages.sh", *packages], env=system_with(**tools))
    assert re.fullmatch(rf"(install )?(--\S+ )+{wanted}", result.stdout.splitlines()[-1])


def test_every_name_that_is_debians_own_is_translated():
    show = "show: ; @echo $(BUILD_PACKAGES) $(TEST_PACKAGES)"
    packages = make(harness.ROOT, "--silent", f"--eval={show}", "show").stdout.split()
    translated = re.findall(r"^\w\S*", (SCRIPTS / "package-names.txt").read_text(), re.M)
    assert {name for name in packages if re.match(r"lib|python3|.*-dev$", name)} <= set(translated)


def test_only_the_headers_of_libiberty_that_fedora_ships_are_used():
    sources = [path for folder in ("analyzer", "common", "packaging", "tests/unit")
               for path in (harness.ROOT / folder).rglob("*.[ch]")]
    used = {name for path in sources for name in re.findall(r"<libiberty/(.*)>", path.read_text())}
    assert used == set(os.listdir(harness.ROOT / "mk/flat-headers/libiberty"))


def test_a_c_library_is_judged_by_its_functions_and_not_its_version():
    check = [SCRIPTS / "check-toolchain.sh", "gcc -I."]
    Path("dlfcn.h").write_text("#define __GLIBC_MINOR__ 34\nint _dl_find_object(void);\n")
    harness.run(check)
    Path("dlfcn.h").write_text("#define __GLIBC_MINOR__ 36\n")
    assert "_dl_find_object" in harness.run(check, status=1).stderr
