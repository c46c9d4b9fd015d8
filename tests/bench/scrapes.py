"""Scrapes a sampled redis under load again and again: what a scrape takes, whether anything grows
with their number, and what they do to redis's 99th percentile."""
import argparse
import contextlib
import csv
import http.client
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from bench import describe_machine

SCRAPE_TARGET_SECONDS, LEVEL_TARGET_RATIO = 0.02, 1.1
PATHS = ["/debug/pprof/allocs", "/metrics"]
KEYS = 100_000
GAP_SECONDS = 0.1  # While redis is timed; a hundred times as often as Parca scrapes.
LOAD = ["redis-benchmark", "-s", "socket", "-r", str(KEYS), "-d", "500", "-t", "set", "--csv"]


@contextlib.contextmanager
def running(command, **popen):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **popen) as process:
        try:
            yield process
        finally:
            process.terminate()


def scrape(port, number):
    start = time.perf_counter()
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", PATHS[number % len(PATHS)])
        response = connection.getresponse()
        if response.status != 200 or not response.read():
            raise SystemExit(f"a scrape got status {response.status}")
    return time.perf_counter() - start


def load(requests):
    """Returns the 99th percentile of redis's latency, in milliseconds."""
    output = subprocess.run([*LOAD, "-n", str(requests)], check=True, capture_output=True,
                            text=True).stdout
    return float(next(csv.DictReader(output.splitlines()))["p99_latency_ms"])


def rss(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) << 10


def levels(redis, server):
    [recording] = Path().glob("*.rec")
    return {"The recording, on disk": recording.stat().st_blocks * 512, "redis's RSS": rss(redis),
            "The server's RSS": rss(server)}


def verdict(is_met):
    return "met" if is_met else "missed"


def measure_scrapes(count, port, redis, server):
    """redis works between any two tenths, so that a scrape that closed an epoch would show."""
    first, seconds, readings = scrape(port, 0), [], []
    for _ in range(10):
        with running([*LOAD, "-n", str(KEYS), "-c", "1"]):
            seconds += [scrape(port, number) for number in range(count // 10)]
        readings.append(levels(redis, server))
    median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=100)[-1]
    print(f"A scrape: the first {first * 1e3:.0f} ms, the median {median * 1e3:.1f} ms, the 99th "
          f"percentile {slow * 1e3:.1f} ms; "
          f"under 20 ms: {verdict(median < SCRAPE_TARGET_SECONDS)}\n")
    print(f"| KiB | After {count // 10:,} scrapes | After {len(seconds):,} | Level |")
    print("|---|--:|--:|---|")
    for name, early in readings[0].items():
        late = readings[-1][name]
        print(f"| {name} | {early >> 10:,} | {late >> 10:,} | "
              f"{verdict(late < early * LEVEL_TARGET_RATIO)} |", flush=True)


@contextlib.contextmanager
def scraping(port):
    done = threading.Event()

    def keep_scraping():
        while not done.wait(GAP_SECONDS):
            scrape(port, 0)

    thread = threading.Thread(target=keep_scraping)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure_latency(repeats, port):
    """The two take turns, and the spread of the undisturbed runs says what counts as a change."""
    alone, scraped = [], []
    for _ in range(repeats):
        alone.append(load(KEYS))
        with scraping(port):
            scraped.append(load(KEYS))
    print(f"\nredis's 99th percentile, scraped every {GAP_SECONDS} s over left alone: "
          f"{statistics.median(scraped) / statistics.median(alone):.2f}; left alone it ranged from "
          f"{min(alone)} to {max(alone)} ms; unmoved: "
          f"{verdict(statistics.median(scraped) <= max(alone))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--repeats", type=int, default=7, help="of the runs that time redis")
    parser.add_argument("--scrapes", type=int, default=100_000)
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    print(f"{describe_machine()}\n")
    preload = {**os.environ, "LD_PRELOAD": str(build / "lib" / "libmassline.so"),
               "MASSLINE_OPTIONS": "-q --sample=yes --recording-dir=."}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), running(
            ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""],
            env=preload) as redis:
        while not Path("socket").exists() and redis.poll() is None:
            time.sleep(0.01)
        load(5 * KEYS)  # Nearly every key then exists, so redis itself has stopped growing.
        with running([build / "bin" / "massline", "serve", "--listen=:0", str(redis.pid)],
                     stderr=subprocess.PIPE, text=True) as server:
            port = int(re.search(r":(\d+)/$", server.stderr.readline())[1])
            measure_scrapes(arguments.scrapes, port, redis, server)
            measure_latency(arguments.repeats, port)


if __name__ == "__main__":
    main()
