"""No false leak: real programs, on each allocator, against memcheck and LeakSanitizer."""
from pathlib import Path

import pytest

import harness
from harness.leak_tools import ALLOCATORS, inspect, leak_sanitizer, memcheck, totals

HIDDEN_BY_STALE_POINTERS = 500
ENV = {"PERL_HASH_SEED": 1, "PYTHONHASHSEED": 1}
PROGRAMS = {
    "git": ["git", "--no-pager", "diff", "--no-index", "--stat", "script.cmake", "script.cmake"],
    "sqlite3": ["sqlite3", ":memory:", "create table t as select value v from "
                "generate_series(1, 9999); create index i on t(v); select sum(v) from t"],
    "python3": ["/usr/bin/python3", "-c", "import json, threading; t = threading.Thread(target="
                "lambda: json.dumps([{'a': i} for i in range(999)])); t.start(); t.join()"],
    "perl": ["perl", "-e", "my %h; $h{$_} = [$_] for 1..9999"],
    "cmake": ["cmake", "-P", "script.cmake"],
    "gold": ["ld.gold", "--threads", "--thread-count=3", "-shared", "-o", "out.so", "in.o"],  # C++
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_nothing_is_lost_that_the_others_keep(name):
    Path("script.cmake").write_text("foreach(i RANGE 500)\nlist(APPEND all ${i})\nendforeach()\n")
    harness.run(["gcc", "-c", "-fPIC", "-o", "in.o", harness.source("greeter.c")])
    command = PROGRAMS[name]
    definite, indirect, _ = memcheck(command, env=ENV)
    lost, sanitized = definite[0] + indirect[0], leak_sanitizer(command, env=ENV)
    for allocator in ALLOCATORS:
        result = inspect(command, "--trace-children=auto", allocator=allocator, env=ENV)
        found = sum(size for size, _ in totals(result.json, "definite", "indirect"))
        assert min(lost, sanitized) - HIDDEN_BY_STALE_POINTERS <= found <= max(lost, sanitized)
        assert result.stdout == harness.run(command, env=ENV).stdout
