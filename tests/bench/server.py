"""A redis server of the benchmark's own on loopback, and the load that is put on it."""
import csv
import socket
import statistics
import subprocess
import time

from measure import Stopped

LOAD = "-t set,lpush,lpop,hset,zadd -n 40000 -r 100000 -d 100 -c 16 -P 4 --csv".split()
PATIENCE_SECONDS = 120


class Redis:
    def __init__(self, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = str(probe.getsockname()[1])
        self.log = folder / "redis.log"
        self.log.write_text("")
        self.arguments = ["--bind", "127.0.0.1", "--port", self.port, "--save", "",
                          "--dir", folder, "--logfile", self.log]

    def _client(self, program, *arguments):
        try:
            return subprocess.run([program, "-h", "127.0.0.1", "-p", self.port, *arguments],
                                  check=True, capture_output=True, text=True,
                                  timeout=PATIENCE_SECONDS).stdout
        except subprocess.SubprocessError as error:
            raise Stopped(str(error)) from None

    def drive(self, has_ended):
        """Loads the server once its own log says that the port is its own, and then ends it."""
        while "Ready to accept connections" not in self.log.read_text():
            if has_ended.is_set():
                raise Stopped("the server did not start")
            time.sleep(0.01)
        try:
            rows = list(csv.DictReader(self._client("redis-benchmark", *LOAD).splitlines()))
        finally:
            if not has_ended.is_set():
                self._client("redis-cli", "shutdown", "nosave")
        return {"requests_per_second": statistics.harmonic_mean(float(row["rps"]) for row in rows),
                "p99_seconds": statistics.mean(float(row["p99_latency_ms"]) for row in rows) / 1e3}
