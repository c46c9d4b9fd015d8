"""`massline serve`, scraped by the real pprof and Prometheus. All stay on loopback."""
import contextlib
import http.client
import json
import re
import urllib.parse
from pathlib import Path

import harness
from harness import service, wait_until
from harness.service import KIB, serving


def pprof_top(*words):
    """Each function's own value."""
    result = harness.run(["go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=B", *words],
                         env={"PPROF_TMPDIR": Path.cwd()})
    assert all(line.startswith(("Fetching profile over HTTP", "Saved profile in"))
               for line in result.stderr.splitlines()), result.stderr
    rows = re.findall(r"^ *(-?\d+)B +\S+% +\S+% +\S+ +\S+%  (.*)$", result.stdout, re.M)
    return {name: int(value) for value, name in rows if name.startswith(("fill_", "serve_"))}


def test_pprof_fetches_and_compares():
    with service.running("-q") as target, serving(target.pid) as server:
        heap, allocs = (f"{server.url}/debug/pprof/{name}" for name in ("heap", "allocs"))
        target.do("cache 3000", "queue 500")
        assert pprof_top(heap) == {"fill_cache": 3000 * KIB, "fill_queue": 500 * KIB}
        [base] = Path().glob("pprof.service.*.pb.gz")
        target.do("drop", "cache 1000")
        assert pprof_top(f"-diff_base={base}", heap) == {
            "fill_cache": 1000 * KIB, "fill_queue": -500 * KIB}
        assert pprof_top("-inuse_space", allocs) == {"fill_cache": 4000 * KIB}
        assert pprof_top(allocs) == {"fill_cache": 4000 * KIB, "fill_queue": 500 * KIB}
        worker = service.fork(target, 2000)
        wait_until(lambda: worker in server.pids())
        assert pprof_top(f"-tagfocus=pid=^{worker}$", allocs) == {"serve_client": 2000 * KIB}


@contextlib.contextmanager
def prometheus(server):
    """Yields a function that evaluates a query."""
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [{
        "job_name": "massline", "scrape_interval": "1s",
        "static_configs": [{"targets": ["%s:%d" % server.address]}]}]}))
    log = Path("prometheus.log")
    with log.open("w") as stream, harness.started(
            ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
             "--web.listen-address=127.0.0.1:0"], stderr=stream):
        wait_until(lambda: "Server is ready" in log.read_text(), "Prometheus", timeout=300)
        port = wait_until(lambda: re.search(r'"Listening on".* address=127\.0\.0\.1:(\d+)',
                                            log.read_text()))[1]

        def query(text):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", f"/api/v1/query?query={urllib.parse.quote(text)}")
                results = json.load(connection.getresponse())["data"]["result"]
            return [float(result["value"][1]) for result in results]

        yield query


def test_prometheus_scrapes():
    with service.running("-q") as target, serving(target.pid) as server:
        target.do("cache 3000", "churn 1")
        harness.run(["promtool", "check", "metrics"], input=server.get("/metrics").decode())
        with prometheus(server) as query:
            rate = f'rate(massline_allocations_total{{pid="{target.pid}"}}[5m]) > 0'
            wait_until(lambda: query(rate), "two scrapes", timeout=300)
            assert query('last_over_time(massline_function_heap_bytes{function="fill_cache"}[5m])'
                         ) == [3000 * KIB]
