#!/usr/bin/python3
"""Usage: check-layers.py DOCUMENT FILE...

Fails unless every file's includes follow the table under the document's heading "Layers". Since
each folder may include only those in earlier rows, there can be no cycle either. Paths are taken
from the working folder, as the build takes them.
"""
import os
import re
import sys
from pathlib import Path

APART = {"preload", "analyzer"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def read_rows(document):
    """Gives each folder the number of its row."""
    section = document.read_text().partition("\n## Layers\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
    return {folder: row for row, cell in enumerate(cells) for folder in re.findall("`(.+?)`", cell)}


def folder_of(path, rows):
    return next((str(folder) for folder in path.parents if str(folder) in rows), None)


def resolve(name, includer):
    """The project's file that the compiler would take, or None for a system header."""
    places = (Path(os.path.normpath(start / name))
              for start in (includer.parent, Path(), Path("include")))
    return next((path for path in places if path.is_file()), None)


def faults(path, rows):
    own = folder_of(path, rows)
    if not own:
        yield f"{path}: its folder is not in the table of layers"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        included = (match := INCLUDE.match(line)) and resolve(match[1], path)
        if not included or (other := folder_of(included, rows)) == own:
            continue
        if not other or rows[other] >= rows[own] or {path.parts[0], included.parts[0]} == APART:
            yield f"{path}:{number}: {own} may not include {included}"


def main(document, *files):
    rows = read_rows(Path(document))
    found = [fault for file in files for fault in faults(Path(file), rows)]
    sys.exit("\n".join([*found, f"The layers are in {document}."]) if found else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
