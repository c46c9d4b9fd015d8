"""What the benchmark runs. Commands run in the folder inputs/."""
import dataclasses
import subprocess

from server import Redis

HEAVY = ["python", "perl", "perl-threads", "sqlite", "jq", "cc1plus", "cmake", "bash", "lua",
         "ledger", "gstreamer", "rust", "queues"]
REAL = HEAVY + ["stockfish"]  # It hardly allocates, so it stays out of the means.
SERVERS = ["redis"]
LOOPS = ["loop1", "loop8"]

# What grows: the smaller workload, and the one with ten times as much.
TENFOLD = {
    "calls": ("calls-8M", "calls-80M"),
    "live blocks": ("blocks-5M", "blocks-50M"),
    "stacks": ("stacks-200k", "stacks-2M"),
    "threads": ("threads-100", "threads-1000"),
    "threads that free each other's blocks": ("sharing-256", "sharing-2560"),
    "calls for 400 large blocks": ("large-1M", "large-10M"),
    "live blocks of 20 KB": ("medium-100k", "medium-1M"),
}
SCALING = [name for pair in TENFOLD.values() for name in pair]

GROUPS = {"heavy": HEAVY, "real": REAL, "loops": LOOPS, "servers": SERVERS, "scaling": SCALING,
          "all": REAL + SERVERS + LOOPS + ["true"] + SCALING}


@dataclasses.dataclass
class Workload:
    command: list
    env: dict = dataclasses.field(default_factory=dict)
    allocations: tuple = None  # A function, and how often it must be found to have allocated.
    same_output: bool = True
    server: type = None  # Gives it further arguments, and is its client.


def _gxx(option):
    return subprocess.check_output(["g++", option], text=True).strip()


def define(programs):
    """All workloads by name, given the folder of the compiled programs."""
    def loop(threads, pairs):
        return Workload([programs / "loop", threads, pairs], {}, ("replace", threads * pairs))

    def scale(kind, count, blocks_each=1):
        return Workload([programs / "scale", kind, count], {}, ("keep_block", count * blocks_each))

    def churn(kind, count, blocks_each=1):
        return Workload([programs / "churn", kind, count], {}, ("new_block", count * blocks_each))

    return {
        "python": Workload(["/usr/bin/python3", "parse.py"],
                           {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}),
        "perl": Workload(["/usr/bin/perl", "index.pl", 1], {"PERL_HASH_SEED": "0"}),
        "perl-threads": Workload(["/usr/bin/perl", "index.pl", 2], {"PERL_HASH_SEED": "0"}),
        "sqlite": Workload(["/usr/bin/sqlite3", "-init", "orders.sql", ":memory:", ".quit"]),
        "jq": Workload(["/usr/bin/jq", "-n", "-f", "group.jq"]),
        "cc1plus": Workload([_gxx("-print-prog-name=cc1plus"), "-quiet", "-imultiarch",
                             _gxx("-print-multiarch"), "-D_GNU_SOURCE", "-O1", "templates.cc",
                             "-o", "/dev/null"]),
        "cmake": Workload(["/usr/bin/cmake", "-P", "lists.cmake"]),
        "bash": Workload(["/bin/bash", "calls.bash"]),
        "lua": Workload(["/usr/bin/lua5.4", "trees.lua"]),
        "ledger": Workload(["/usr/bin/ledger", "--args-only", "-f", "budget.ledger", "--now",
                            "2020/01/01", "--forecast", "d<[2023]", "register"]),
        # The sink's thread frees the buffers that the source's thread made: a third of all frees.
        "gstreamer": Workload(
            ["/usr/bin/gst-launch-1.0", "-q", *"fakesrc num-buffers=200000 sizetype=fixed "
             "sizemax=64 silent=false ! queue silent=true ! fakesink enable-last-sample=false "
             "silent=false".split()],
            {"G_SLICE": "always-malloc", "GST_REGISTRY": str(programs / "gstreamer.registry")}),
        "rust": Workload([programs / "expressions"]),
        "queues": Workload([programs / "queues"]),
        "redis": Workload(["/usr/bin/redis-server"], server=Redis),
        "stockfish": Workload(["/usr/games/stockfish", "bench", 64, 2, 11], same_output=False),
        "loop1": loop(1, 8_000_000),
        "loop8": loop(8, 1_000_000),
        "true": Workload(["/bin/true"]),
        "calls-8M": loop(1, 8_000_000),
        "calls-80M": loop(1, 80_000_000),
        "blocks-5M": scale("blocks", 5_000_000),
        "blocks-50M": scale("blocks", 50_000_000),
        "stacks-200k": scale("stacks", 200_000),
        "stacks-2M": scale("stacks", 2_000_000),
        "threads-100": scale("threads", 100, 5000),
        "threads-1000": scale("threads", 1000, 5000),
        "sharing-256": churn("sharing", 256, 50_000),
        "sharing-2560": churn("sharing", 2560, 50_000),
        "large-1M": churn("large", 1_000_000),
        "large-10M": churn("large", 10_000_000),
        "medium-100k": churn("medium", 100_000),
        "medium-1M": churn("medium", 1_000_000),
    }
