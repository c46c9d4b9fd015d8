"""massline attach, again and again, on programs that are at work and check their answers."""
import concurrent.futures
import contextlib
import gzip
import itertools
import os
import signal
import socket
import threading
from pathlib import Path

import pytest

import harness
from harness import recorded
from harness.attaching import (WAITING_SOURCE, assert_refused, attach_briefly, attached, children,
                               finish, scenario, traces, unprofiled)
from harness.recorded import figure

CLIENTS, BRIEF_ROUNDS, REQUESTS = 2, 5, 200


def attach_and_kill(pid):
    with attached(pid) as attach:
        attach.kill()
        attach.wait()
    recording, = recorded.recordings()
    harness.wait_until(lambda: recording.name not in Path(f"/proc/{pid}/maps").read_text(),
                       "the detach")
    recording.unlink()


def test_a_thousand_rounds():
    """Most commands are killed. They detach all the same, and spend no time on finding names."""
    with unprofiled(scenario("busy")) as process:
        for number in range(1000):
            os.kill(process.target, signal.SIGRTMIN)
            (attach_and_kill if number % 10 else attach_briefly)(process.target)
        assert finish(process) == "1000\n"


@contextlib.contextmanager
def load(request):
    """Calls request(number) without pause. Gives a function that waits for more to be answered."""
    numbers, answered, is_over = itertools.count(), [], threading.Event()

    def keep_asking():
        while not is_over.is_set():
            answered.append(request(next(numbers)))

    def await_answers(count):
        goal = len(answered) + count + CLIENTS  # Some were asked before.
        harness.wait_until(lambda: len(answered) >= goal
                           or any(client.done() and not client.result() for client in clients))

    with concurrent.futures.ThreadPoolExecutor() as pool:
        clients = [pool.submit(keep_asking) for _ in range(CLIENTS)]
        try:
            yield await_answers
        finally:
            is_over.set()
    for client in clients:
        client.result()


def profile_under_load(pid, request, *options):
    """A profile of at least REQUESTS requests, after some rounds that leave no trace."""
    with load(request) as await_answers:
        await_answers(REQUESTS)
        code = traces(pid)[2]
        for _ in range(BRIEF_ROUNDS):
            attach_briefly(pid, *options)
        with attached(pid, *options) as attach:
            await_answers(REQUESTS)
        await_answers(REQUESTS)
        assert traces(pid)[2] == code
    # Generated code may have no unwind tables.
    assert attach.json["complete"] and set(recorded.warnings(attach.json)) <= {"cut_stacks"}
    recorded.assert_trees_add_up("massif.out")
    return attach.json


def exchange(address, question):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as peer:
        peer.connect(address)
        peer.sendall(question.encode())
        return peer.makefile("rb").read()


def get_page(address, number):
    answer = exchange(address, f"GET /{number} HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n")
    head, _, body = answer.partition(b"\r\n\r\n")
    assert head.split()[1] == b"200"
    assert gzip.decompress(body) == b"/%d" % number * 100


def test_redis():
    def set_and_get(number):
        value = f"{number:01000}"
        assert exchange("socket", f"set {number} {value}\r\nget {number}\r\nquit\r\n").decode() \
            == f"+OK\r\n$1000\r\n{value}\r\n+OK\r\n"

    with harness.started(["redis-server", "--port", 0, "--unixsocket", "socket", "--save", "",
                          "--logfile", "log"]) as server:
        harness.wait_until(lambda: "PONG" in harness.run(["redis-cli", "-s", "socket", "ping"],
                                                         status=None).stdout)
        profile = profile_under_load(server.pid, set_and_get)
    assert profile["allocator"] == "jemalloc"
    assert figure(profile, "readQueryFromClient") >= REQUESTS * 1000


def test_a_worker_of_nginx():
    """As root, the worker is another user, who cannot reach the test's folder."""
    folders = "".join(f"{kind}_temp_path .;"
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    Path("nginx.conf").write_text(f"""daemon off; pid pid; events {{}}
        http {{ access_log off; gzip on; gzip_types *; gzip_http_version 1.0; {folders}
                server {{ listen unix:socket; return 200 {"$uri" * 100}; }} }}""")
    with harness.started(["/usr/sbin/nginx", "-p", Path.cwd(), "-c", "nginx.conf", "-e", "log"]) \
            as master:
        worker, = harness.wait_until(lambda: children(master))
        profile = profile_under_load(worker, lambda number: get_page("socket", number))
        assert children(master) == [worker] and Path("log").read_text() == ""
    assert figure(profile, "ngx_create_pool", "allocations") >= 2 * REQUESTS
    assert profile["summary"]["live_bytes"] < profile["summary"]["allocated_bytes"] / 20


def profile_web_server(command, *options):
    with unprofiled(command) as process:
        address = "127.0.0.1", int(process.stdout.readline())
        profile = profile_under_load(process.target, lambda number: get_page(address, number),
                                     *options)
        finish(process)
    return profile


@pytest.mark.parametrize("options, function", [((), "deflateInit2_"),
                                               (("--python=yes",), "compress_page")])
def test_python(options, function):
    profile = profile_web_server(["/usr/bin/python3", harness.source("served.py")], *options)
    assert figure(profile, function, "allocated_bytes") >= REQUESTS << 18  # zlib's tables.
    assert figure(profile, function) <= CLIENTS << 19


def test_a_jvm():
    profile = profile_web_server(["java", harness.source("Served.java")])
    assert figure(profile, "deflateInit2_", "allocated_bytes") >= REQUESTS << 18
    assert figure(profile, "deflateInit2_") <= CLIENTS << 19


def test_musl_is_refused():
    Path("main.c").write_text(WAITING_SOURCE)
    harness.run(["musl-gcc", "main.c"])
    with unprofiled(["./a.out"]) as process:
        assert_refused(process, "musl")
        finish(process)
