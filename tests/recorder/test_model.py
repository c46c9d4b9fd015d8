"""Random sequences of calls, replayed against a naive model of every snapshot."""
import collections
import dataclasses
import random
import struct
from pathlib import Path

import pytest

import harness

pytestmark = pytest.mark.recorder

MALLOC, CALLOC, ALIGNED, REALLOC, FREE = range(5)
IMPOSSIBLE = 1 << 62
SITES = 5


@dataclasses.dataclass(frozen=True)
class State:
    time: int
    heap: int
    extra: int
    blocks: int
    by_site: frozenset


def random_calls(seed, count, slots):
    generator = random.Random(seed)
    live, calls = set(), []
    for _ in range(count):
        slot = generator.randrange(slots)
        size = generator.choice([0, 1, 8, 24, 100, 5000, 300000][: generator.randint(2, 7)])
        size = generator.randint(size // 2, size)
        if slot not in live:
            kind = generator.choice([MALLOC, MALLOC, CALLOC, ALIGNED, REALLOC])
            live.add(slot)
        else:
            kind = generator.choice([FREE, FREE, REALLOC])
            size = IMPOSSIBLE if kind == REALLOC and generator.random() < 0.05 else size
            if kind == FREE or size == 0:
                live.remove(slot)
        calls.append((kind, generator.randrange(SITES), slot, size))
    return calls


class Model:
    """Keeps every block in a dictionary, and every state in a list."""

    def __init__(self, calls, admin=8, alignment=16, ignored=None):
        self.footprint = lambda size: -(-size // alignment) * alignment + admin
        self.ignored = ignored
        self.blocks, self.time, self.newest = {}, 0, None
        self.totals = collections.Counter()
        self.states = [self.state()]
        for call in calls:
            self.apply(*call)
            self.states.append(self.state())

    def apply(self, kind, site, slot, size):
        if size == IMPOSSIBLE:
            self.totals["failed_allocations"] += 1
            return
        old = self.blocks.pop(slot, None)
        new = None if kind == FREE or (old and size == 0) else (site, size)
        if old and new and self.ignored in (old[0], site):
            site, new = old[0], (old[0], min(size, old[1]))
            if new == old:
                self.blocks[slot], self.newest = old, slot
                return
        moved = abs((self.footprint(new[1]) if new else 0) - (self.footprint(old[1]) if old else 0))
        self.time += moved if (new or old)[0] != self.ignored else 0
        if old and old[0] != self.ignored:
            self.totals["frees"] += 1
            self.totals["temporary_allocations"] += self.newest == slot
        if new:
            self.blocks[slot], self.newest = new, slot
            self.totals["allocations"] += site != self.ignored
            self.totals["allocated_bytes"] += size * (site != self.ignored)

    def state(self):
        counted = [block for block in self.blocks.values() if block[0] != self.ignored]
        by_site = collections.Counter()
        for site, size in counted:
            by_site[f"site_{site}"] += size
        heap = sum(by_site.values())
        return State(
            self.time,
            heap,
            sum(self.footprint(size) for _, size in counted) - heap,
            len(counted),
            frozenset((+by_site).items()),
        )


def replay(calls, *options, **how):
    Path("calls").write_bytes(b"".join(struct.pack("4Q", *call) for call in calls))
    with open("calls", "rb") as stdin:
        return harness.profile(
            harness.compile_program("replay.c"),
            "--time-unit=B",
            "--threshold=0",
            "--detailed-freq=1",
            *options,
            stdin=stdin,
            **how,
        )


def recorded_states(result):
    for snapshot, entry in zip(result.massif.snapshots, result.json["snapshots"], strict=True):
        by_site = collections.Counter()
        for chain, size in snapshot.tree.chains().items():
            by_site[next(place for place in chain if place.startswith("site_")).split()[0]] += size
        assert (entry["time_bytes"], entry["heap_bytes"], entry["extra_bytes"]) == (
            snapshot.time,
            snapshot.heap,
            snapshot.extra,
        )
        yield State(
            snapshot.time,
            snapshot.heap,
            snapshot.extra,
            entry["blocks"],
            frozenset(by_site.items()),
        )


def assert_follows(result, model):
    recorded = list(recorded_states(result))
    remaining, current = iter(model.states), None
    for state in recorded:
        if state != current:
            assert state in remaining, "a snapshot is no state of the program, or is out of order"
        current = state
    assert (recorded[0], recorded[-1]) == (model.states[0], model.states[-1])
    summary = result.json["summary"]
    assert {key: summary[key] for key in model.totals} == model.totals
    assert (summary["live_bytes"], summary["live_blocks"]) == (
        recorded[-1].heap,
        recorded[-1].blocks,
    )
    return recorded[summary["peak_snapshot"]]


@pytest.mark.parametrize("seed", range(12))
def test_every_snapshot_is_a_true_state_and_the_peak_is_the_first_highest(seed):
    generator = random.Random(seed)
    count, most = generator.choice([5, 60, 3000, 8000]), generator.choice([10, 100, 1000])
    admin, alignment = generator.choice([(8, 16), (0, 16), (40, 128)])
    calls = random_calls(seed, count, slots=generator.choice([3, 40, 150]))
    model = Model(calls, admin, alignment)
    result = replay(
        calls,
        f"--max-snapshots={most}",
        f"--heap-admin={admin}",
        f"--alignment={alignment}",
        preload=seed % 2 == 1,
    )
    assert assert_follows(result, model) == max(model.states, key=lambda state: state.heap)
    assert min(count // 4, most // 2) <= len(result.massif.snapshots) < most
    assert result.json["warnings"] == [] and result.json["summary"]["peak_shortfall_bytes"] == 0


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_tiny_blocks_of_other_allocators_stay_apart(allocator):
    generator = random.Random(allocator)
    calls = [(MALLOC, slot % SITES, slot, generator.randint(1, 16)) for slot in range(600)]
    calls += [(FREE, 0, slot, 0) for slot in generator.sample(range(600), 400)]
    result = replay(calls, f"--allocator={allocator}")
    for site, size in Model(calls).states[-1].by_site:
        assert (
            sum(
                held
                for chain, held in result.massif.snapshots[-1].tree.chains().items()
                if len(chain) > 1 and chain[1].startswith(site)
            )
            == size
        )


@pytest.mark.parametrize("seed", range(3))
def test_ignored_function_leaves_every_snapshot_exact(seed):
    calls = random_calls(seed, 3000, slots=60)
    model = Model(calls, ignored=2)
    result = replay(calls, "--alloc-fn=perform", "--ignore-fn=site_2", "--read-inline-info=no")
    assert assert_follows(result, model).heap == max(state.heap for state in model.states)
    assert result.json["complete"] and not result.json["warnings"]


def test_spike_that_lives_for_one_call_is_the_peak():
    churn = [(MALLOC, 0, 1, 5000), (FREE, 0, 1, 0)] * 20000
    result = replay([(MALLOC, 1, 0, 70)] + churn + [(MALLOC, 3, 2, 5001), (FREE, 0, 2, 0)] + churn)
    assert result.massif.peak.heap == 5071
    assert result.function("site_3")["total"]["bytes_at_peak"] == 5001


def test_block_of_more_than_4_gib_is_counted_whole():
    size = (1 << 32) + 12345
    result = replay([(MALLOC, 0, 0, size), (REALLOC, 1, 0, size + 1), (FREE, 0, 0, 0)])
    summary = result.json["summary"]
    assert (summary["peak_bytes"], summary["live_bytes"], summary["frees"]) == (size + 1, 0, 2)
