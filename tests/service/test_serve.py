"""`massline serve`, and the shape of pprof files. heavy_test_scrapers.py has the real clients."""
import concurrent.futures
import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

import harness
from harness import massline, prefork, recorded, service, wait_until
from harness.service import KIB, MIB, USUAL_TYPES, read_pprof, serving
from harness.views import LEDGER_CALLS, LEDGER_PEAK, ledger


@contextlib.contextmanager
def served(*options, lines=()):
    """The program is at rest before the server first looks at it."""
    with service.running(preload=True) as target:
        target.do("cache 3000", "queue 500", "drop", "queue 2000", *lines)
        with serving(target.pid, *options) as server:
            yield target, server


def build_id(path):
    return re.search(r"Build ID: (\w+)", harness.run(["readelf", "-n", path]).stdout)[1]


def test_pprof_has_the_shape_that_the_stores_expect():
    with served() as (target, server):
        before = time.time_ns()
        heap, allocs = server.pprof(), server.pprof("/debug/pprof/allocs?gc=1")
        after = time.time_ns()
    assert (heap.default_type, allocs.default_type) == ("inuse_space", "alloc_space")
    for profile in heap, allocs:
        assert profile.types == USUAL_TYPES
        assert (profile.period_type, profile.period) == (("space", "bytes"), 1)
        assert profile.duration_ns == 0
        assert before - 60e9 < profile.time_ns < after + 60e9
        assert [profile.total(kind, "fill_queue") for kind, _ in USUAL_TYPES] == [
            2, 2500 * KIB, 1, 2000 * KIB]
        assert next(iter(profile.build_ids.items())) == (
            str(service.program()), build_id(service.program()))
        assert {sample.labels["pid"] for sample in profile.samples} == {str(target.pid)}


def exported(path, *options):
    return read_pprof(massline("export", "--format=pprof", path, *options, text=False).stdout)


@pytest.mark.parametrize("options, default, total", [
    ([], "peak", LEDGER_PEAK), (["--metric=calls"], "alloc_objects", LEDGER_CALLS),
    (["--metric=calls", "--top=1"], "alloc_objects", 100)])
def test_an_exports_metric_is_its_default_type(options, default, total):
    profile = exported(ledger().json_path, *options)
    assert profile.types[:4] == USUAL_TYPES and len(profile.types) == (4 if options else 5)
    assert (profile.default_type, profile.total(default)) == (default, total)


def test_types_that_a_massif_file_lacks_are_left_out():
    profile = exported(ledger().massif_path)
    assert not {"alloc_objects", "alloc_space", "inuse_objects"} & set(dict(profile.types))
    assert profile.total("peak") == LEDGER_PEAK


def test_a_large_profile_is_merged_to_fit_and_keeps_its_totals():
    with served() as (target, server):
        target.do("stacks 14")
        profile = server.pprof()
        target.finish()
    stored = harness.load_json(target.json_path)
    summary = stored["summary"]
    assert 10000 < len(profile.samples) <= 16000 and profile.size <= 4 * MIB
    assert [profile.total(kind) for kind, _ in USUAL_TYPES[:2]] == [
        summary["allocations"], summary["allocated_bytes"]]
    assert profile.total("inuse_space", "descend") == 100 << 14
    assert ["descend", "(smaller stacks)"] in [sample.stack for sample in profile.samples]
    assert ["fill_cache", "main"] in [sample.stack for sample in profile.samples]
    assert len(exported(target.json_path, "--top=0").samples) > 16384


def test_long_names_and_deep_stacks_are_made_to_fit():
    count, depth = 300, 1020
    lines = ["desc: (none)", "cmd: long", "time_unit: B", "snapshot=0", "time=0",
             f"mem_heap_B={count + 5000}", "mem_heap_extra_B=0", "mem_stacks_B=0", "heap_tree=peak",
             f"n{count + 1}: {count + 5000} (heap allocation functions) malloc/new/new[]"]
    lines += [f"{' ' * level}n{int(level < depth)}: 5000 0x{level:X}: deep{level} (a.c:1)"
              for level in range(1, depth + 1)]
    lines += [f" n0: 1 0x{0x10000 + i:X}: f{i}_{'x' * 20000} (a.c:1)" for i in range(count)]
    Path("massif.out").write_text("\n".join(lines) + "\n")
    profile = exported("massif.out")
    assert 2 * MIB < profile.size <= 4 * MIB and profile.total("peak") == count + 5000
    deepest = max((sample.stack for sample in profile.samples), key=len)
    assert (len(deepest), deepest[0], deepest[-1]) == (1000, "deep1", "(stack cut)")


def test_metrics():
    with served("--top=1") as (target, server):
        metrics = server.metrics()
    own = {series.partition("{")[0].removeprefix("massline_"): value
           for series, value in metrics.items()
           if series.endswith(f'{{pid="{target.pid}",program="service"}}')}
    assert 5000 * KIB <= own["heap_bytes"] == own["heap_peak_bytes"] < 5100 * KIB
    assert own["allocated_bytes_total"] == own["heap_bytes"] + 500 * KIB
    assert own["allocations_total"] == own["heap_blocks"] + 1
    assert own["rss_bytes"] == own["rss_anonymous_bytes"] + own["rss_file_bytes"] > 2 * MIB
    assert (own["profile_complete"], own["sample_interval_bytes"]) == (1, 0)
    assert {series: value for series, value in metrics.items() if "function" in series} == {
        'massline_function_heap_bytes{program="service",function="fill_cache"}': 3000 * KIB,
        'massline_function_heap_bytes{function="(others)"}': own["heap_bytes"] - 3000 * KIB}


def test_the_parts_of_rss():
    with served(lines=["cache 60000"]) as (target, server):
        def parts():
            found = {re.search(r'part="(\w+)"', series)[1]: value
                     for series, value in server.metrics().items() if "part=" in series}
            return found.get("heap", 0) > 55 * MIB and found

        found = wait_until(parts)
    assert found["heap"] < 70 * MIB and found["code_and_files"] > 0 == found["shared_mappings"]


def test_a_programs_name_stays_text():
    name = 'a"b\\c\n<i>\udcff'
    os.symlink(service.program(), name)
    with prefork.started([f"./{name}"], harness.preload_environment()) as target:
        service.fork(target, 2000)
        with serving(target.pid) as server:
            assert any('program="a\\"b\\\\c?<i>' in series for series in server.metrics())
            page = server.get("/")
    assert b"2 processes" in page and b"<i>" not in page


def test_workers_are_followed_as_they_come_and_go():
    with service.running("-q") as target, service.running(preload=True) as stranger:
        with serving(target.process.pid) as server:
            assert server.pids() == {target.pid}
            first, second = service.fork(target, 2000), service.fork(target, 4000)
            wait_until(lambda: server.pids() == {target.pid, first, second})
            assert server.pprof().total("inuse_space", "serve_client") == 6000 * KIB
            assert server.pprof(f"/debug/pprof/heap?pid={second}").total(
                "inuse_space", "serve_client") == 4000 * KIB
            assert b"serve_client" in server.get(f"/?pid={first}")
            assert server.request(f"/?pid={stranger.pid}")[0] == 404
            for worker in first, second:
                os.kill(worker, signal.SIGKILL)
            service.ask(target, "exec")
            wait_until(lambda: server.pids() == {target.pid})
            reborn = f'massline_heap_bytes{{pid="{target.pid}",program="reborn"}}'
            wait_until(lambda: reborn in server.metrics())
            target.finish()
            assert server.process.wait(harness.TIMEOUT_SECONDS) == 0


def test_with_no_pid_all_are_served_even_from_another_container():
    """A namespace of process ids hides other tests' programs. As a sidecar, the server sees neither
    the programs' files nor their recordings but through /proc."""
    Path("private").mkdir()
    Path("contained.sh").write_text(f"""
        mount -t tmpfs none private && cp {service.program()} private/app
        export TMPDIR=$PWD/private
        cd private && LD_PRELOAD={harness.LIBRARY} exec ./app""")
    Path("pod.sh").write_text(f"""
        {harness.MASSLINE} serve --listen=:0 &
        while read -r _; do unshare --mount sh contained.sh; done""")
    with harness.started(recorded.as_root("--pid", "--fork", "--mount-proc", "sh", "pod.sh"),
                         text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                         stderr=subprocess.PIPE) as pod:
        server = service.Server(pod)
        assert server.pids() == set() and server.pprof().samples == []
        print("start", file=pod.stdin, flush=True)
        target = prefork.Server(pod)
        target.do("cache 3000")
        wait_until(lambda: server.pids() == {target.pid})
        assert server.pprof().total("inuse_space", "fill_cache") == 3000 * KIB


def test_no_load_address_is_served():
    with served() as (target, server):
        target.do("generated")
        profile, page = server.pprof(), server.get("/").decode()
        texts = [*profile.texts, page, *server.metrics()]
        maps = Path(f"/proc/{target.pid}/maps").read_text()
    assert profile.total("inuse_space", "(generated code)") == 777777
    assert "fill_cache" in page and not any(profile.addresses)
    ranges = [[int(edge, 16) for edge in line.split()[0].split("-")] for line in maps.splitlines()]
    numbers = [int(word, base) for text in texts
               for pattern, base in (("[0-9a-fA-F]{9,}", 16), ("[0-9]{11,}", 10))
               for word in re.findall(pattern, text)]
    assert not [number for number in numbers for start, end in ranges if start <= number < end]


def exchange(server, request):
    with socket.create_connection(server.address) as connection, \
            contextlib.suppress(ConnectionError):
        connection.sendall(request)
        return connection.recv(12)
    return b""


def test_refusals():
    with served("--allow-host=profiles.internal") as (target, server):
        for host in "localhost:1", "[::1]:80", "127.0.0.1", "Profiles.Internal:6060":
            assert server.request("/metrics", Host=host)[0] == 200
        for host in "other.invalid", "localhost.other.invalid", "192.0.2.1":
            assert server.request("/metrics", Host=host)[0] == 403
        for malformed in "127.0.0.1@x", "[::1", "":
            assert server.request("/metrics", Host=malformed)[0] in (400, 403)
        for path, status in (("/../service.c", 404), ("/debug/pprof/cmdline", 404),
                             ("/?pid=x", 400), ("/debug/pprof/heap?seconds=30", 400)):
            assert server.request(path)[0] == status
        assert server.request("/", "POST")[0] == 405
        assert server.request("/", **{"Content-Length": 1 << 40})[0] == 413
        assert server.request("/metrics", "HEAD") == (200, b"")
        # The refusal may be overtaken by the reset that the unread part brings about.
        assert exchange(server, b"GET / HTTP/1.1\r\nX: " + b"x" * MIB) in (b"HTTP/1.1 431", b"")
        assert server.pids() == {target.pid}


def test_silent_connections_keep_no_scraper_out_and_are_closed():
    with served() as (target, server), contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(server.address)) for _ in range(60)]
        assert server.pids() == {target.pid}
        with contextlib.suppress(ConnectionError):
            silent[-1].sendall(b"GET /metr")
        for connection in silent:
            with contextlib.suppress(ConnectionError):
                assert connection.recv(1) == b""


def test_many_requests_at_once_are_answered_or_refused():
    with served() as (target, server), concurrent.futures.ThreadPoolExecutor(24) as pool:
        statuses = set(pool.map(lambda _: server.request("/metrics")[0], range(72)))
        assert 200 in statuses and statuses <= {200, 503}


def test_scrapes_close_no_epoch():
    """The epochs follow the header. With no launcher and no calls, nothing else closes one."""
    with served() as (target, server):
        [recording] = recorded.recordings()

        def scrape(times):
            for path in ["/", "/metrics", "/debug/pprof/heap"] * times:
                server.get(path)
            with open(recording, "rb") as file:
                return os.pread(file.fileno(), MIB, 4096)

        assert scrape(2) == scrape(20)


def test_bad_usage():
    assert "HOST:PORT" in massline("serve", "--listen=localhost", status=2).stderr
    assert "not being profiled" in massline("serve", "--listen=:0", os.getpid(), status=1).stderr
    with service.running(preload=True) as target, serving(target.pid, listen=":0") as server:
        assert "Address already in use" in massline(
            "serve", f"--listen=:{server.address[1]}", target.pid, status=1).stderr


def test_only_serve_loads_the_http_library():
    assert "microhttpd" not in harness.run(["readelf", "-d", harness.MASSLINE]).stdout
