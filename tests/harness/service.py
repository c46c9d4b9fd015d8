"""Runs service.c, and `massline serve` on loopback; reads what that serves."""
import contextlib
import gzip
import http.client
import re
import signal
import subprocess
import types
from pathlib import Path

import harness
from harness import prefork, recorded

KIB, MIB = 1 << 10, 1 << 20
USUAL_TYPES = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"),
               ("inuse_space", "bytes")]


def program():
    return harness.compile_program("service.c", "-fno-optimize-sibling-calls")


def running(*options, preload=False, wrapper=()):
    """Yields a prefork.Server, whose do() takes service.c's lines."""
    if preload:
        return prefork.started([*wrapper, program()], harness.preload_environment(*options))
    return prefork.started([*wrapper, harness.MASSLINE, "run", *options, program()])


def ask(target, line):
    """For the lines that are answered with a process id."""
    print(line, file=target.process.stdin, flush=True)
    return int(target.process.stdout.readline())


def fork(target, kib):
    pid = ask(target, f"fork {kib}")
    target.process.stdout.readline()
    return pid


def snapshots(pid, folder="."):
    """The numbers of the process's JSON snapshots."""
    return sorted(int(path.name.split(".")[2])
                  for path in Path(folder).glob(f"massline.{pid}.*.json"))


def wait_for_snapshot(pid, number, folder="."):
    harness.wait_until(lambda: max(snapshots(pid, folder), default=0) >= number,
                       f"snapshot {number}")


CGROUP_FILES = {1: ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
                2: ("memory.max", "memory.stat", "anon")}


class MadeUpCgroup:
    """A mount namespace in which the kernel's cgroup files are ones that the test writes."""

    def __init__(self, limit):
        version = 1 if ":memory:" in Path("/proc/self/cgroup").read_text() else 2
        limit_file, stat_file, self.key = CGROUP_FILES[version]
        self.stat = Path("cgroup", stat_file)
        self.stat.parent.mkdir(parents=True)
        Path("cgroup", limit_file).write_text(f"{limit}\n")
        self.hold(0)
        self.wrapper = recorded.as_root(
            "sh", "-c", 'mount --bind cgroup /sys/fs/cgroup && exec "$@"', "sh")

    def hold(self, size):
        Path("stat").write_text(f"file {1 << 40}\ntotal_cache {1 << 40}\n{self.key} {size}\n")
        Path("stat").rename(self.stat)


class Server:
    def __init__(self, process):
        self.process = process
        line = process.stderr.readline()
        self.url, port = re.fullmatch(r"massline: serving on (http://127\.0\.0\.1:(\d+))/\n",
                                      line).groups()
        self.address = ("127.0.0.1", int(port))

    def request(self, path, method="GET", **headers):
        with contextlib.closing(http.client.HTTPConnection(*self.address)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()

    def get(self, path):
        status, body = self.request(path)
        assert status == 200, body
        return body

    def metrics(self):
        """By name and labels, as they are written."""
        lines = self.get("/metrics").decode().splitlines()
        pairs = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
        assert len(dict(pairs)) == len(pairs), "a series is repeated"
        return {series: int(value) for series, value in pairs}

    def pids(self):
        return {int(pid) for pid in re.findall(r'^massline_heap_bytes\{pid="(\d+)"',
                                               self.get("/metrics").decode(), re.M)}

    def pprof(self, path="/debug/pprof/heap"):
        return read_pprof(self.get(path))


@contextlib.contextmanager
def serving(*arguments, listen="127.0.0.1:0"):
    with harness.started([harness.MASSLINE, "serve", f"--listen={listen}", *arguments],
                         stderr=subprocess.PIPE, text=True) as process:
        yield Server(process)
        process.send_signal(signal.SIGTERM)
        assert process.wait(harness.TIMEOUT_SECONDS) == 0, process.stderr.read()


def _varints(data):
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _fields(data):
    """A protocol buffer's values, as a list for each field's number."""
    fields, at = {}, 0

    def varint():
        nonlocal at
        start = at
        while data[at] >= 0x80:
            at += 1
        at += 1
        return next(_varints(data[start:at]))

    while at < len(data):
        key, value = varint(), varint()
        assert key & 7 in (0, 2)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        fields.setdefault(key >> 3, []).append(value)
    return fields


def _one(fields, number):
    return fields.get(number, [0])[-1]


def read_pprof(packed):
    """Decodes it, and asserts what Parca's ValidatePprofProfile does. The stacks are of names."""
    data = gzip.decompress(packed)
    profile = _fields(data)
    texts = [text.decode() for text in profile[6]]
    assert texts[0] == ""
    mappings, locations, functions = ([_fields(record) for record in profile.get(field, [])]
                                      for field in (3, 4, 5))
    for table in mappings, locations, functions:
        assert [_one(record, 1) for record in table] == list(range(1, len(table) + 1))
    assert all(_one(location, 2) <= len(mappings) for location in locations)
    names = {_one(function, 1): texts[_one(function, 2)] for function in functions}
    frames = {_one(location, 1): names[_one(_fields(_one(location, 4)), 1)]
              for location in locations}

    def pair(record):
        fields = _fields(record)
        return texts[_one(fields, 1)], texts[_one(fields, 2)]

    kinds = [pair(record) for record in profile[1]]
    samples = []
    for fields in map(_fields, profile.get(2, [])):
        values, labels = list(_varints(fields[2][0])), dict(map(pair, fields.get(3, [])))
        assert len(values) == len(kinds) and "" not in labels
        samples.append(types.SimpleNamespace(
            stack=[frames[location] for location in _varints(fields[1][0])], labels=labels,
            values={name: value for (name, _), value in zip(kinds, values)}))

    def total(kind, function=None):
        return sum(sample.values[kind] for sample in samples if function in (None, sample.stack[0]))

    return types.SimpleNamespace(
        size=len(data), texts=texts, types=kinds, default_type=texts[_one(profile, 14)],
        period_type=pair(profile[11][0]), period=_one(profile, 12), time_ns=_one(profile, 9),
        duration_ns=_one(profile, 10), samples=samples, total=total,
        build_ids={texts[_one(mapping, 5)]: texts[_one(mapping, 6)] for mapping in mappings},
        addresses=[_one(location, 3) for location in locations]
        + [_one(mapping, field) for mapping in mappings for field in (2, 3)])
