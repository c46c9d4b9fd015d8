"""--python, on the system's interpreter. The heavy tests repeat these on other versions."""
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

import harness
from harness import pythons, recorded, views
from harness.attaching import attach_briefly, attached, do_a_round, finish, unprofiled
from harness.pythons import by_line, place, script, stack_of

SMALL_OBJECTS = """
    import os
    kept, length = [None] * 50000, 100 - bytes().__sizeof__()
    def fill():
        for i in range(50000):
            kept[i] = bytes(length)  # small
    fill()
    os._exit(0)
"""
SMALL_BYTES = 50000 * 100


@pytest.fixture
def python():
    return pythons.Interpreter(pythons.DEBIAN)


@pytest.mark.recorder
def test_the_table_agrees_with_the_headers(python):
    harness.run([python.compile("python_layout.c")])


@pytest.mark.parametrize("unwinder", ["fast", "libunwind"])
def test_frames_stand_in_their_true_places(python, unwinder):
    result = python.profile("""
        import native
        def innermost():
            native.hold(1001001)  # hold
            native.hold_unlocked(2002002)
            native.hold_in_handler()
        def between():
            innermost()
        def outer():
            native.call_back(between)
        def in_thread():
            native.hold(3003003)
        outer()
        native.call_in_thread(in_thread)
    """, f"--unwinder={unwinder}", flags=["-S"])
    recorded.assert_whole(result.json)
    calls = ("<module>", "outer", "call_back", "between", "innermost")
    assert stack_of(result.json_path, 1001001) == (*calls, "hold")
    assert stack_of(result.json_path, 2002002) == (*calls, "hold_unlocked")
    assert stack_of(result.json_path, 5005, "--focus=on_signal") == \
        (*calls, "hold_in_handler", "on_signal")
    assert stack_of(result.json_path, 3003003) == ("call_with_lock", "in_thread", "hold")
    whole = ";".join(stack_of(result.json_path, 1001001, "--fold=no"))
    assert re.search(r"Py_BytesMain;.*;_PyEval_EvalFrameDefault;.*<module>;.*call_back;"
                     r".*_PyEval_EvalFrameDefault;.*between;", whole)
    assert f"innermost  {place('hold')}" in views.report(result.json_path, "--focus=hold")


def test_threads_generators_and_coroutines(python):
    result = python.profile("""
        import asyncio, native, threading
        def produce():
            yield
            native.hold(1001001)
        def relay():
            yield from produce()
        def consume():
            list(relay())
        async def leaf():
            await asyncio.sleep(0)
            native.hold(2002002)
        async def task():
            await leaf()
        def work(size):
            for _ in range(1000):
                native.hold_unlocked(size)
        def first():
            work(3003)
        def second():
            work(4004)
        consume()
        asyncio.run(task())
        for target in (first, second):
            threading.Thread(target=target).start()
    """)
    recorded.assert_whole(result.json)
    path = result.json_path
    assert stack_of(path, 1001001) == ("<module>", "consume", "relay", "produce", "hold")
    assert stack_of(path, 2002002) == ("<module>", "task", "leaf", "hold")
    assert stack_of(path, 3003000) == ("first", "work", "hold_unlocked")
    assert stack_of(path, 4004000) == ("second", "work", "hold_unlocked")


@pytest.mark.parametrize("is_traced", [False, True])
def test_an_exception_that_is_thrown_into_waiting_generators(python, is_traced):
    result = python.profile(f"""
        import asyncio, native, sys
        def trace(frame, event, argument):
            return trace
        def inner():
            try:
                yield
            except KeyError:
                yield native.hold(1001001)
        def middle():
            yield from inner()
        def outer():
            try:
                yield from middle()
            except ValueError:
                yield native.hold(2002002)
        def interrupt():
            chain = outer()
            next(chain)
            chain.throw(KeyError())
            chain.throw(ValueError())
        async def leaf():
            try:
                await asyncio.Future()
            finally:
                native.hold(3003003)
        async def task():
            await leaf()
        async def cancel():
            started = asyncio.ensure_future(task())
            await asyncio.sleep(0)
            started.cancel()
            await asyncio.wait([started])
        def serve():
            asyncio.run(cancel())
        def start():
            native.call_back(interrupt)
            native.call_back(serve)
        sys.settrace(trace if {is_traced} else None)
        start()
    """)
    path, calls = result.json_path, ("<module>", "start", "call_back")
    assert stack_of(path, 1001001) == (*calls, "interrupt", "outer", "middle", "inner", "hold")
    assert stack_of(path, 2002002) == (*calls, "interrupt", "outer", "hold")
    assert stack_of(path, 3003003) == (*calls, "serve", "task", "leaf", "hold")


def test_a_renamed_interpreter_is_folded(python):
    shutil.copy(python.path, "app")
    result = harness.profile([Path("app").resolve(), script("""
        def fill():
            return bytearray(1001001)
        kept = fill()
    """)], "--python=yes", env={"PYTHONHOME": python.home,
                                "LD_LIBRARY_PATH": python.library.parent})
    assert stack_of(result.json_path, 1001001, metric="peak") == ("<module>", "fill")
    assert re.search(r"n\d: 100\d{4} 0x\w+: fill ", result.massif_path.read_text())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_workers(python, method):
    result = python.profile(f"""
        import multiprocessing
        def work():
            return [bytes(100 - bytes().__sizeof__()) for _ in range(50000)]  # small
        if __name__ == "__main__":
            multiprocessing.get_context("{method}").Process(target=work).start()
    """)
    workers = [path for path in result.folder.glob("profile.json.*")
               if by_line(path, metric="peak")[place("small")] >= SMALL_BYTES]
    assert len(workers) == 1
    recorded.assert_whole(harness.load_json(workers[0]))


@pytest.mark.parametrize("flags, allocator", [
    ((), None), ((), "malloc"), ((), "pymalloc"), (("-X", "dev"), None)])
def test_small_objects_count_once_on_any_allocator(python, flags, allocator):
    if allocator and python.is_free_threaded:  # It has no other.
        allocator = {"malloc": "mimalloc", "pymalloc": "mimalloc_debug"}[allocator]
    result = python.profile(SMALL_OBJECTS, flags=flags, env={"PYTHONMALLOC": allocator})
    recorded.assert_whole(result.json)
    assert by_line(result.json_path)[place("small")] == SMALL_BYTES


def test_each_line_agrees_with_tracemalloc(python):
    """Full collections empty the free lists, whose objects tracemalloc alone books anew."""
    text = """
        import array, collections, gc, os, sys, tracemalloc
        class Point:
            __slots__ = ("x",)
        def strings():
            return [str(i) * 3 for i in range(1000, 9000)]  # measured
        def tables():
            return {i: (i, i + 0.5, [i]) for i in range(1000, 9000)}  # measured
        def objects():
            return [Point() for _ in range(5000)]  # measured
        def large():
            return bytearray(3000000), array.array("d", range(9000))  # measured
        def grown():
            queue = collections.deque(bytes(i) for i in range(2, 1500))  # measured
            return queue
        kept = []
        for make in (strings, tables, objects, large, grown):
            gc.collect()
            kept.append(make())
        gc.collect()
        if tracemalloc.is_tracing():
            for entry in tracemalloc.take_snapshot().statistics("lineno"):
                print(os.path.basename(str(entry.traceback)), entry.size, flush=True)
        os._exit(0)
    """
    ours = by_line(python.profile(text).json_path)
    traced = harness.run([python.path, "-X", "tracemalloc", "script.py"], env=python.environment())
    theirs = dict(line.rsplit(" ", 1) for line in traced.stdout.splitlines())
    lines = [f"script.py:{number}" for number, line in
             enumerate(Path("script.py").read_text().splitlines(), 1) if "# measured" in line]
    assert len(lines) == 5
    assert {line: ours[line] for line in lines} == {line: int(theirs[line]) for line in lines}


def test_lines_agree_with_the_interpreters_own(python):
    """Far jumps, steps back and long lines call on every form of entry in the line table."""
    body = "".join(f"    {' ' * (i * 7 % 200)}" + "\n" * (i * i % 300) + f"    note({i}) ,\n"
                   for i in range(60))
    result = python.profile(
        "import native, sys\n"
        "def note(i):\n"
        "    print(sys._getframe(1).f_lineno)\n"
        "    native.hold(100000 + sys._getframe(1).f_lineno)\n"
        f"def long():\n  for i in (note(0), 1): note((\n{body}))\n"
        "long()\n")
    expected = {}
    for line in map(int, result.stdout.split()):
        expected[f"script.py:{line}"] = expected.get(f"script.py:{line}", 0) + 100000 + line
    found = by_line(result.json_path, "--focus=hold", "--alloc-fn=hold", "--alloc-fn=note")
    assert len(expected) > 60 and +found == expected


def test_code_that_is_replaced_at_the_same_address(python):
    result = python.profile("""
        import gc, native, types
        def model():
            native.hold(size)
        addresses = set()
        for i in range(200):
            size = 10000 + i
            names = dict.fromkeys({"co_name", "co_qualname"} & set(dir(types.CodeType)), f"f{i}")
            code = model.__code__.replace(co_firstlineno=1000 + i, **names)
            addresses.add(id(code))
            for _ in range(5):
                types.FunctionType(code, globals())()
            del code
            gc.collect()  # Without the GIL, only this frees code.
        print(len(addresses))
    """)
    assert int(result.stdout) < 50
    found = pythons.stacks(result.json_path, "--focus=hold")
    assert found == {("<module>", f"f{i}", "hold"): 5 * (10000 + i) for i in range(200)}


def test_deep_recursion(python):
    result = python.profile("""
        import native, sys
        sys.setrecursionlimit(10000)
        def descend(depth, size):
            return descend(depth - 1, size) if depth else native.hold(size)
        descend(150, 1001001)
        descend(3000, 2002002)
    """)
    assert stack_of(result.json_path, 1001001) == ("<module>", *["descend"] * 151, "hold")
    cut = stack_of(result.json_path, 2002002)
    assert cut[0] == "(stack cut)" and set(cut[1:-1]) == {"descend"} and len(cut) > 200
    assert list(recorded.warnings(result.json)) == ["cut_stacks"]


def test_names_stay_text(python):
    result = python.profile(r"""
        import native
        class Text(str):
            pass
        def größe():
            測定()
        def 測定():
            exec(compile("𐐀()", "odd\udcff\x1b[2J🐍.py", "exec"))
        def 𐐀():
            malloc()
        def malloc():
            exec(compile("native.hold(1001001)", "x", "exec").replace(co_filename=Text("süb.py")))
        größe()
    """)
    assert stack_of(result.json_path, 1001001) == \
        ("<module>", "größe", "測定", "<module>", "𐐀", "malloc", "<module>", "hold")
    text = views.report(result.json_path, "--metric=live", "--view=bottom-up", "--focus=hold")
    assert re.search(r"odd.{1,4}\?\[2J🐍\.py:1", text) and "süb.py:1" in text and "\033" not in text


def test_start_up_and_shutdown(python):
    result = python.profile("""
        import atexit, native, sys, threading
        class Last:
            def __del__(self, hold=native.hold):
                hold(1001001)
        sys.last = Last()
        del Last
        atexit.register(lambda: native.hold(2002002))
        for _ in range(2):
            threading.Thread(target=native.churn_unlocked, daemon=True).start()
    """)
    recorded.assert_whole(result.json)
    assert stack_of(result.json_path, 1001001)[-2].endswith("__del__")
    assert stack_of(result.json_path, 2002002) == ("<lambda>", "hold")
    assert "<frozen importlib._bootstrap>" in [entry["file"] for entry in result.json["functions"]]


def test_tracing_is_left_to_the_program(python):
    text = """
        import os, sys, tracemalloc
        print(sys.getprofile(), sys.gettrace(), tracemalloc.is_tracing())
        events = []
        def fill(kept):
            for i in range(len(kept)):
                kept[i] = bytes(100 - bytes().__sizeof__())  # small
        def watch(frame, event, argument):
            events.append(event)
            return watch
        early, middle, late = [None] * 100, [None] * 100, [None] * 49800
        sys.settrace(watch)
        sys.setprofile(watch)
        fill(early)
        sys.setprofile(None)
        sys.settrace(None)
        tracemalloc.start()
        fill(middle)
        print(len(events), max(entry.size for entry in tracemalloc.take_snapshot()
                               .statistics("lineno")), flush=True)
        tracemalloc.stop()
        fill(late)
        os._exit(0)
    """
    result = python.profile(text)
    assert result.stdout == harness.run([python.path, "script.py"]).stdout
    assert result.stdout.startswith("None None False\n")
    recorded.assert_whole(result.json)
    assert SMALL_BYTES <= by_line(result.json_path)[place("small")] < SMALL_BYTES + 1000


@pytest.mark.parametrize("is_linked", [True, False], ids=["linked", "loaded"])
def test_an_embedded_interpreter_that_starts_twice(python, is_linked):
    flags = ["-DLINKED", python.library, f"-Wl,-rpath,{python.library.parent}"] * is_linked
    names = [script(f"kept = [bytes(100 - bytes().__sizeof__()) for _ in range({count})]  # small",
                    name)
             for name, count in (("first.py", 30000), ("second.py", 50000))]
    result = harness.profile([python.compile("python_host.cc", *flags), python.library, *names],
                             "--python=yes", env={"PYTHONHOME": python.home})
    recorded.assert_whole(result.json)
    calls = by_line(result.json_path, metric="calls")
    assert 30000 < calls["first.py:1"] < 61000 and 50000 < calls["second.py:1"] < 101000
    [(largest, size)] = pythons.stacks(result.json_path, metric="peak").most_common(1)
    assert largest[:3] == ("main", "run_script", "<module>") and size >= SMALL_BYTES
    assert stack_of(result.json_path, 4004, "--focus=after_python") == ("main", "after_python")


def test_sampling(python):
    result = python.profile(SMALL_OBJECTS.replace("os._exit", "large = bytes(9000000)  # large\n"
                                                  "    os._exit"),
                            "--sample=4KiB", env={"MASSLINE_SAMPLE_SEED": "1"})
    found = by_line(result.json_path)
    assert found[place("small")] == pytest.approx(SMALL_BYTES, rel=0.15)
    assert found[place("large")] == 9000000 + (49 if python.is_free_threaded else 33)
    assert list(recorded.warnings(result.json)) == ["peak_of_estimates"]
    exact = python.profile(Path("script.py").read_text()).json["summary"]
    assert result.json["sampling"]["allocations"] == pytest.approx(exact["allocations"], rel=0.01)


def test_top_and_a_kill(python):
    text = SMALL_OBJECTS.replace("os._exit(0)", "print(os.getpid(), flush=True); input()")
    with recorded.running([python.path, script(text)], "--python=yes") as process:
        frame = harness.massline("top", "--once", process.target).stdout
        os.kill(process.target, signal.SIGKILL)
        process.wait()
    assert re.search(rf"4\.8 MiB .* fill +{place('small')}", frame)
    assert by_line("profile.json")[place("small")] == SMALL_BYTES


ATTACHED = """
    import ctypes, os, sys, tracemalloc
    def hooks():
        words = (ctypes.c_size_t * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, words)
        tp_dealloc = object().__sizeof__() + 32
        place = id(type(hooks.__code__)) + tp_dealloc
        return list(words), ctypes.c_size_t.from_address(place).value
    def fill():
        for i in range(len(kept)):
            kept[i] = bytes(100 - bytes().__sizeof__())  # small
    kept, at_first = [None] * 50000, hooks()
    fill()
    print(os.getpid(), flush=True)
    for step in sys.argv[1:]:
        os.read(0, 1)
        eval(step)
        print(flush=True)
    os.read(0, 1)
    fill()
    print(hooks() == at_first)
"""


def test_attaching_and_leaving(python):
    with unprofiled([python.path, script(ATTACHED), *["fill()"] * 3]) as process:
        for options, error in (((), 0), (("--sample=4KiB",), 0.3), ((), 0)):
            with attached(process.target, "--python=yes", *options) as attach:
                do_a_round(process)
            assert by_line("profile.json")[place("small")] == pytest.approx(SMALL_BYTES, rel=error)
            assert set(recorded.warnings(attach.json)) <= {"peak_of_estimates"}
        assert finish(process) == "True\n"


def test_attaching_as_tracemalloc_comes_and_goes(python):
    """Its hooks wrap ours, which must then outlive a detach; or ours wrap its, and go with them."""
    start, stop = "tracemalloc.start()", "tracemalloc.stop(), fill(), open(__file__).read(), fill()"
    with unprofiled([python.path, script(ATTACHED), start, stop, start, "fill()", "fill()",
                     stop]) as process:
        do_a_round(process)
        with attached(process.target, "--python=yes"):
            do_a_round(process)
            do_a_round(process)
        assert by_line("profile.json")[place("small")] == SMALL_BYTES
        do_a_round(process)
        with attached(process.target) as attach:
            do_a_round(process)
        assert attach.json["summary"]["allocated_bytes"] < SMALL_BYTES
        with attached(process.target, "--python=yes"):
            do_a_round(process)
        assert by_line("profile.json")[place("small")] == SMALL_BYTES
        assert finish(process) == "True\n"


def test_attaching_again_and_again_to_busy_threads(python):
    text = """
        import json, os, threading
        wrong, is_done = [], False
        def work():
            while not is_done:
                data = {str(i): [i] * i for i in range(80)}
                wrong.extend([1] * (eval(repr(json.loads(json.dumps(data)))) != data))
                if os.urandom(1)[0] < 20:
                    child = os.fork() or os._exit(len(str(data)) < 9)
                    wrong.extend([1] * (os.waitpid(child, 0)[1] != 0))
        threads = [threading.Thread(target=work) for _ in range(2)]
        for thread in threads:
            thread.start()
        print(os.getpid(), flush=True)
        os.read(0, 1)
        is_done = True
        print([thread.join() for thread in threads], wrong)
    """
    with unprofiled([python.path, "-Wignore", script(text)]) as process:
        for _ in range(3):
            attach_briefly(process.target, "--python=yes", "--duration=0.05")
        assert finish(process) == "[None, None] []\n"


def test_libraries_fold_and_every_output_has_the_frames(python):
    text = """
        import json, os
        def load(count):
            return json.loads("[" + '"some text",' * count + "0]")  # load
        kept = load(COUNT)
        os._exit(0)
    """
    small, result = (python.profile(text.replace("COUNT", count)) for count in ("10", "90000"))
    path, where = result.json_path, place("load")
    assert re.search(rf"load  {where}  via loads\n", views.report(path))
    assert by_line(path, "--focus=load")[where] > 90000 * 50
    assert by_line(path, "--fold=no")[where] == 0
    assert re.search(rf"\+.* load  {where}", harness.massline("diff", small.json_path, path).stdout)
    assert "This is Python" not in views.report(path)
    assert re.search(r"fl=.*script\.py\n(.*\n)*.*fn=.*load\n", views.export("callgrind", path))
    harness.massline("html", path, "-o", "page.html")
    assert "script.py" in Path("page.html").read_text(encoding="utf-8")

    tree = recorded.assert_trees_add_up(result.massif_path).snapshots
    labels = [node.label for snapshot in tree if snapshot.tree for node in snapshot.tree.walk()]
    assert any(label.endswith(f": load ({where})") for label in labels)


def test_other_methods(python):
    text = "import native\ndef f():\n    native.hold(50050050)\nf()\n"
    pages = python.profile(text, "--pages-as-heap=yes")
    assert max((figure, stack) for stack, figure in pythons.stacks(pages.json_path).items()
               if "hold" in stack)[1] == ("<module>", "f", "hold")
    ignoring = python.profile(SMALL_OBJECTS, "--ignore-fn=no_such_function")
    assert by_line(ignoring.json_path)[place("small")] == SMALL_BYTES


def test_without_the_option_the_report_suggests_it(python):
    result = harness.profile([python.path, script(SMALL_OBJECTS)], env=python.environment())
    assert "script.py" not in json.dumps(result.json["functions"])
    assert (result.json["summary"]["live_bytes"] > SMALL_BYTES) == python.is_free_threaded
    assert "--python=yes" in views.report(result.json_path)
