"""Seeded plans for plan_actor.c, options to run them under, and `check` held to their truth."""
import collections
import dataclasses
import json
import random
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import harness
from harness import attaching

FILL, CHURN, RESIZE, RELEASE, LOSE, MAP, THREAD, JOIN, FORK, END, PAUSE, AWAIT = range(12)
BY_EXIT, BY_QUICK_EXIT, BY_SIGKILL = range(3)
SITES, ALL_SITES, GROUPS = 4, 15, 64
KIB, MIB = 1 << 10, 1 << 20
SIZES = [(1, 1), (8, 8), (1, 64), (24, 24), (100, 300), (1025, 1025), (16, 16 * KIB),
         (60 * KIB, 70 * KIB), (100 * KIB, 900 * KIB), (3 * MIB, 5 * MIB)]
MOST_BLOCKS = 60000

Step = collections.namedtuple("Step", "action group site count smallest largest how",
                              defaults=[0] * 6)


@dataclasses.dataclass
class Setting:
    """Options that go together."""
    interval: int = 0
    allocator: str = ""
    leak_check: bool = False
    start: str = "launcher"
    pauses: bool = False
    exact_peak: bool = False
    all_children: bool = True
    writes_blocks: bool = False

    @classmethod
    def draw(cls, dice):
        interval = dice.choice([0, 0, 0, 4 * KIB, 16 * KIB, 64 * KIB, 512 * KIB])
        start = dice.choices(["launcher", "preload", "attach"], [6, 2, 1])[0]
        leak_check = not interval and start != "attach" and dice.random() < 0.5
        allocator = dice.choice(["", "", "", "jemalloc", "tcmalloc", "mimalloc"])
        return cls(interval, allocator if start == "launcher" else "", leak_check, start,
                   pauses=dice.random() < 0.15 and bool(interval) and start != "attach",
                   exact_peak=dice.random() < 0.5)

    def options(self):
        return [option for option, is_wanted in [
            (f"--sample={self.interval}", self.interval),
            (f"--allocator={self.allocator}", self.allocator),
            ("--leak-check=yes", self.leak_check),
            ("--trace-children=yes", self.start != "attach" and self.all_children),
            ("--peak-inaccuracy=0", self.exact_peak)] if is_wanted]


class Planner:
    """Each phase has a group of blocks to itself, so that threads never share one at a time."""

    def __init__(self, dice, setting):
        self.dice, self.setting = dice, setting
        self.unused_groups = list(range(GROUPS))
        self.scale = dice.choice([256 * KIB, 4 * MIB, 16 * MIB] if setting.leak_check
                                 else [256 * KIB, 8 * MIB, 32 * MIB, 128 * MIB])

    def blocks(self, action, group, sizes, count):
        return Step(action, group, self.dice.randrange(SITES), count, *sizes,
                    self.dice.choice([0, 0, 0, 1, 2, 3]))

    def phase(self, held):
        """Fills a group, works on it, and frees it or adds it to `held`."""
        dice, group = self.dice, self.unused_groups.pop()
        mixes = dice.sample(SIZES, dice.choice([1, 1, 2, 3]))
        counts = [min(MOST_BLOCKS, 1 + int(self.scale * dice.random() * 2 / sum(sizes)))
                  for sizes in mixes]
        steps = [self.blocks(FILL, group, *mix) for mix in zip(mixes, counts)]
        if dice.random() < 0.4:
            count = min(2 * MOST_BLOCKS, counts[0] * dice.choice([1, 3, 10]))
            steps.append(self.blocks(dice.choice([CHURN, CHURN, RESIZE]), group, mixes[0], count))
        if dice.random() < 0.25:
            steps.append(Step(LOSE, group, count=dice.randint(1, counts[-1])))
        if dice.random() < 0.5:
            return steps + [Step(RELEASE, group, count=sum(counts))]
        held.append(group)
        return steps

    def process(self, may_fork):
        dice, steps, held = self.dice, [], []
        for _ in range(dice.randint(1, 4)):
            kind = dice.choices(["phase", "threads", "child", "mapping", "release"],
                                [6, 2, 2 * may_fork, 1, 2 * bool(held)])[0]
            if kind == "threads":
                for own in (self.phase(held) for _ in range(dice.randint(1, 3))):
                    steps += [Step(THREAD, count=len(own)), *own]
                steps.append(Step(JOIN))
            elif kind == "child":
                own = self.process(may_fork=False)
                steps += [Step(FORK, count=len(own)), *own]
            elif kind == "mapping":
                steps.append(Step(MAP, largest=dice.randint(16, 32) * MIB))
            elif kind == "release":
                steps.append(Step(RELEASE, held.pop(0), count=3 * MOST_BLOCKS))
            else:
                steps += self.phase(held)
        return steps + [Step(END, how=dice.choices([BY_EXIT, BY_QUICK_EXIT, BY_SIGKILL],
                                                   [6, 1, 1])[0])]

    def plan(self):
        is_attached = self.setting.start == "attach"
        return [Step(AWAIT)] * is_attached + [Step(PAUSE)] * self.setting.pauses \
            + self.process(may_fork=not is_attached)


class Books:
    """One process's true figures. The first three are indexed by a mask of sites."""

    def __init__(self, path):
        numbers = struct.unpack("51q", path.read_bytes())
        self.peaks, self.live, self.calls = numbers[:16], numbers[16:32], numbers[32:48]
        self.lost, self.touched, self.threads = numbers[48:]


def perform(seed, setting, steps, folder):
    """Leaves the books and the profiles in the folder."""
    (folder / "plan").write_bytes(b"".join(struct.pack("7q", *step) for step in steps))
    command = [harness.compile_program("plan_actor.c"), "plan"]
    env = {"MASSLINE_SAMPLE_SEED": seed,
           "WIPE_BLOCKS": "yes" if setting.leak_check or setting.writes_blocks else None}
    options = ["-q", "--massif-out-file=none", f"--json-out-file={folder}/profile.json",
               *setting.options()]
    status = -9 if steps[-1].how == BY_SIGKILL else 0
    if setting.start == "launcher":
        harness.massline("run", *options, "--", *command, env=env, cwd=folder, status=status)
    elif setting.start == "preload":
        harness.run(command, env={**env, **harness.preload_environment(*options)}, cwd=folder,
                    status=status)
        harness.massline("recover", cwd=folder, status=None)
    else:
        with attaching.unprofiled(["env", "-C", folder, *command], env) as target, \
                harness.started([harness.MASSLINE, "attach", *options[1:], target.target],
                                stderr=subprocess.PIPE, text=True) as attach:
            assert "attached to process" in attach.stderr.readline()
            target.communicate("x")
            said = attach.communicate()[1]
            assert (target.returncode, attach.returncode) == (status, 0), said


@dataclasses.dataclass
class Finding:
    """One figure of `check`. The real one is from `truth` to `most`, which adds libc's own use."""
    kind: str
    is_estimate: bool
    truth: int
    most: int
    low: int
    high: float

    def is_covered(self, room=0):
        """With the range widened by so much on each side."""
        return self.low - room <= self.most and self.truth <= self.high + room

    def open_verdicts(self):
        """Of two limits, 5% below and 5% above the real figure."""
        return sum(self.low <= limit < self.high
                   for limit in (self.truth * 0.95, self.most * 1.05))


def check(path, limits, *options, document=None):
    """The checks by option, having made sure that the status follows from their ranges."""
    result = harness.massline("check", "--json", path, *options, status=None,
                              input=document and json.dumps(document),
                              *(f"--{option}={limit}" for option, limit in limits.items()))
    assert result.stdout, result.stderr
    checks = {entry["option"]: entry for entry in json.loads(result.stdout)["checks"]}
    statuses = set()
    for entry in checks.values():
        entry["high"] = float("inf") if entry["high"] is None else entry["high"]
        assert entry["low"] <= entry["value"] <= entry["high"], entry
        assert entry["passed"] == (entry["high"] <= entry["limit"]), entry
        statuses.add(0 if entry["passed"] else 1 if entry["low"] > entry["limit"] else 2)
    assert result.returncode == (1 if 1 in statuses else max(statuses))
    return checks


def size_class(setting, peak):
    """How tight a sampled peak can be depends on its samples, and on the allocator's sizes."""
    if not setting.interval:
        return ""
    return (", no sizes" if setting.pauses or setting.start == "attach" else "") \
        + (", 100+ intervals" if peak >= 100 * setting.interval else ", small")


def check_process(dice, setting, profile, books):
    """Every limit is just below the truth, so any pass is a range that misses it."""
    summary = profile["summary"]
    # Without the list of the others, a small first process is not taken for their wrapper.
    alone = {**profile, "other_processes": None}
    assert summary["peak_bytes"] >= summary["live_bytes"], summary
    # A thread's own block, and what an allocator's library allocates as it starts.
    own_bytes = books.threads * 2 * KIB + (150 * KIB if setting.allocator else 0)
    own_calls = books.threads * 2 + (40 if setting.allocator else 0)
    sites = [site for site in range(SITES) if books.calls[1 << site]]
    chosen = dice.sample(sites, dice.randint(min(1, len(sites)), len(sites)))
    mask = sum(1 << site for site in chosen)
    selections = [(ALL_SITES, [])]
    if chosen:
        # Under sampling, --focus would be refused if it named a function with no sample.
        selections.append((ALL_SITES & ~mask, [f"--hide=site_{site}" for site in chosen])
                          if setting.interval or dice.random() < 0.3
                          else (mask, [f"--focus=site_{site}" for site in chosen]))
    if books.touched and summary["peak_rss_bytes"]:
        # The kernel's count of pages lags, so only most of a mapping is sure to be in it.
        least = books.touched // 2
        entry = check("-", {"max-rss": least}, document=alone)["max-rss"]
        assert not entry["passed"], f"{setting}: {books.touched} bytes were written, but {entry}"
    for mask, options in selections:
        tolerance = 0 if setting.interval else summary["peak_shortfall_bytes"]
        truths = {"max-peak": (max(0, books.peaks[mask] - tolerance), own_bytes + tolerance),
                  "max-live": (books.live[mask], own_bytes),
                  "max-allocations": (books.calls[mask], own_calls)}
        limits = {option: max(0, truth - 1) for option, (truth, _) in truths.items()}
        checks = check("-", limits, *options, document=alone)
        for option, (truth, more) in truths.items():
            yield Finding(option + (" of a selection" if options else
                                    size_class(setting, truth) * (option == "max-peak")),
                          checks[option]["margin"] is not None, truth, truth + more,
                          checks[option]["low"], checks[option]["high"])


def check_run(setting, folder, all_books, has_kill):
    """The figures that are about all the run's processes."""
    if setting.leak_check:
        lost = sum(books.lost for books in all_books)
        entry = check(folder / "profile.json", {"max-lost": max(0, lost - 1)})["max-lost"]
        kind = "max-lost, with a kill" if has_kill else "max-lost"
        yield Finding(kind, False, lost, lost, entry["low"], entry["high"])


def findings(seed):
    """Runs the seed's plan, and returns what `check` made of it. The folder stays on a failure."""
    dice = random.Random(seed)
    setting = Setting.draw(dice)
    folder = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-", dir=Path.cwd()))
    steps = Planner(dice, setting).plan()
    perform(seed, setting, steps, folder)
    books = {int(path.suffix[1:]): Books(path) for path in folder.glob("truth.*")}
    profiles = sorted(map(harness.load_json, folder.glob("profile.json*")),
                      key=lambda profile: profile["started_at_us"])
    found = list(check_run(setting, folder, books.values(), Step(END, how=BY_SIGKILL) in steps))
    for profile in profiles:
        found += check_process(dice, setting, profile, books[profile["pid"]])
    # Chance may put an estimate outside its range, but never by five standard deviations more.
    missed = [one for one in found if not one.is_covered(one.is_estimate and 5 * (
        (one.truth + 4 * setting.interval) * setting.interval) ** 0.5)]
    assert not missed, f"seed {seed}, {setting}: {missed}"
    shutil.rmtree(folder)
    return found


def plan_of_a_job(dice, setting):
    """A parent's phases, between which up to six children run side by side."""
    parent, steps, held = Planner(dice, setting), [], []
    parent.scale = min(parent.scale, 8 * MIB)
    for _ in range(dice.randint(1, 3)):
        steps += parent.phase(held)
        scale = dice.choice([200 * KIB, 2 * MIB, 8 * MIB])
        for later in reversed(range(dice.randint(1, 6))):
            child = Planner(dice, setting)
            child.scale = scale
            own = child.process(may_fork=False)
            steps += [Step(FORK, count=len(own), how=int(later > 0)), *own]
    return steps + [Step(END, how=dice.choices([BY_EXIT, BY_SIGKILL], [7, 1])[0])]


def findings_of_a_job(seed):
    """Likewise, for `check --whole-run`. Every block is written, so it is resident too."""
    dice = random.Random(seed)
    setting = Setting(start=dice.choices(["launcher", "preload"], [4, 1])[0], exact_peak=True,
                      leak_check=dice.random() < 0.15, all_children=dice.random() < 0.3,
                      writes_blocks=True)
    folder = Path(tempfile.mkdtemp(prefix=f"job-{seed}-", dir=Path.cwd()))
    perform(seed, setting, plan_of_a_job(dice, setting), folder)
    peak, most = struct.unpack("4q", (folder / "run-truth").read_bytes())[:2]
    all_books = [Books(path) for path in folder.glob("truth.*")]
    # The kernel's counts of pages lag.
    written = max(0, peak - MIB, *(books.touched - MIB for books in all_books))
    checks = check(folder / "profile.json", {"max-peak": peak - 1, "max-rss": written},
                   "--whole-run")
    heap, resident = checks["max-peak"], checks["max-rss"]
    own_bytes = sum(books.threads for books in all_books) * 2 * KIB
    found = [Finding(f"whole run's heap, {setting.start}", False, peak, most + own_bytes,
                     heap["low"], heap["high"]),
             Finding(f"whole run's RSS, {setting.start}", False, written,
                     max(written, resident["value"]), resident["low"], resident["high"])]
    assert all(one.is_covered() for one in found), f"seed {seed}, {setting}: {found}"
    shutil.rmtree(folder)
    return found
