"""A strict reader of Massif files, independent of massline's own."""
import dataclasses
import re
from pathlib import Path


@dataclasses.dataclass
class Node:
    bytes: int
    label: str
    children: list

    @property
    def place(self):
        """The label without its address: "f (a.c:15)"."""
        return re.sub(r"^0x[0-9A-F]+: ", "", self.label)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def chains(self):
        """Maps each chain of places below this node, innermost first, to the bytes ending there."""
        found = {}
        pending = [((), self)]
        while pending:
            chain, node = pending.pop()
            own = node.bytes - sum(child.bytes for child in node.children)
            if own:
                found[chain] = found.get(chain, 0) + own
            pending += [(chain + (child.place,), child) for child in node.children]
        return found


@dataclasses.dataclass
class Snapshot:
    time: int
    heap: int
    extra: int
    stacks: int
    kind: str  # empty, detailed or peak
    tree: Node  # None when empty


@dataclasses.dataclass
class MassifFile:
    desc: str
    cmd: str
    time_unit: str
    snapshots: list

    @property
    def peak(self):
        peak, = [snapshot for snapshot in self.snapshots if snapshot.kind == "peak"]
        return peak


def _field(line, prefix):
    assert line.startswith(prefix), f"expected {prefix!r}, not {line!r}"
    return line[len(prefix):]


def _node(lines, depth):
    line = next(lines)
    match = re.fullmatch(r"( *)n(\d+): (\d+) (.*)", line)
    assert match and len(match[1]) == depth, f"bad node at depth {depth}: {line!r}"
    return Node(int(match[3]), match[4], [_node(lines, depth + 1) for _ in range(int(match[2]))])


def parse(path):
    text = Path(path).read_bytes().decode("utf-8", "surrogateescape")
    assert text.endswith("\n"), "the last line has no end"
    lines = iter(text[:-1].split("\n"))
    header = [_field(next(lines), prefix) for prefix in ("desc: ", "cmd: ", "time_unit: ")]
    header[0] = header[0].partition("#massline {")[0]
    snapshots = []
    for rule in lines:
        assert rule == "#-----------", rule
        assert next(lines) == f"snapshot={len(snapshots)}"
        assert next(lines) == rule
        numbers = [int(_field(next(lines), f"{name}="))
                   for name in ("time", "mem_heap_B", "mem_heap_extra_B", "mem_stacks_B")]
        kind = _field(next(lines), "heap_tree=")
        snapshots.append(Snapshot(*numbers, kind, None if kind == "empty" else _node(lines, 0)))
    return MassifFile(*header, snapshots)
