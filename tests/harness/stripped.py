"""named_calls.c, stripped in the usual ways, and the names that it should get."""
import re
import shutil
from pathlib import Path

import harness


def place(function, comment, source="named_calls.c"):
    """The Massif label of the line that carries the comment."""
    lines = harness.source(source).read_text().splitlines()
    number, = [number for number, line in enumerate(lines, 1) if f" {comment}" in line]
    return f"{function} ({source}:{number})"


NAMED_CHAINS = {
    (place("inner_step", "inner_step allocates"), place("outer_step", "outer_step calls"),
     place("exported", "exported calls"), place("main", "main calls exported")): 3000,
    (place("hidden_helper", "the helper allocates"), place("main", "main calls the helper")): 5000,
}


def build(*flags, compiler=None, name="prog"):
    """A copy of the program in the current folder."""
    built = harness.compile_program("named_calls.c", *flags, compiler=compiler)
    return Path(shutil.copy(built, Path.cwd() / name))


def build_id(binary):
    return re.search(r"Build ID: (\w+)", harness.run(["readelf", "-n", binary]).stdout)[1]


def strip(binary, debug_file, link=False):
    """Moves the binary's symbols and debug information into a compressed debug file."""
    debug_file = Path(debug_file)
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    harness.run(["objcopy", "--only-keep-debug", "--compress-debug-sections", binary, debug_file])
    harness.run(["objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_file}"] * link), binary])


def by_build_id(folder, binary):
    """Where a debug folder keeps the binary's debug file."""
    digits = build_id(binary)
    return Path(folder) / ".build-id" / digits[:2] / f"{digits[2:]}.debug"


def chains(massif):
    return massif.peak.tree.chains()


def innermost_places(massif):
    return {node.bytes: node.place for node in massif.peak.tree.children}
