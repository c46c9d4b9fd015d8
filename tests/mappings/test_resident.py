"""Mappings beside the heap, and resident bytes by stack, for programs whose pages are known."""
import os
import re
import signal
from pathlib import Path

import pytest

import harness
from harness import attaching, recorded, views
from harness.recorded import MIB

ALLOCATOR = "[allocator's rounding and free space]"
HIDDEN = {"shared_table": 64, "reserved_arena": 40, "written": 24, "never_written": 0}
NEIGHBOURS = {"left_neighbour": 48, "right_neighbour": 16, "given_back": 4, "only_read": 0}


def program(*words):
    return [harness.compile_program("known_pages.c"), *words]


def values(path, metric, *options):
    """By the function that takes the blame. They are checked to add up to the total."""
    found = views.as_json("report", path, f"--metric={metric}", "--top=0", *options)
    section, = found["metrics"].values()
    by_name = {entry["name"].partition(".")[0]: entry["value"] for entry in section["functions"]}
    assert sum(entry["value"] for entry in section["functions"]) == section["total"]
    if metric == "resident":
        assert section["total"] == found["residency"]["rss_bytes"]
    return by_name


def assert_about(found, mebibytes, slack=3):
    assert {name: found.get(name, 0) / MIB for name in mebibytes} \
        == pytest.approx(mebibytes, abs=slack), found


def smaps_total(pid, key):
    text = Path(f"/proc/{pid}/smaps").read_text()
    return sum(map(int, re.findall(rf"^{key}: +(\d+) kB", text, re.M))) << 10


def snapshot(pid):
    harness.massline("snapshot", "--massif-out-file=none", "--json-out-file=now.json", pid)
    return harness.load_json("now.json")


def settled_snapshot(pid):
    """Readings are rationed, so that of a program that has just come to rest may take a moment."""
    def is_recent():
        profile = snapshot(pid)
        now = profile["snapshots"][-1]["rss_bytes"]
        return profile["residency"] and profile["residency"]["rss_bytes"] > now - MIB and profile
    return harness.wait_until(is_recent, "a reading")


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hidden")
    harness.massline("run", *recorded.OUTPUTS, *program("hidden"), cwd=folder)
    return folder / "profile.json"


def test_every_kind_of_call_is_followed_and_a_failed_one_changes_nothing(profile_both_ways):
    result = profile_both_ways(program("calls"))
    expected = {"with_holes": 11 * MIB, "laid_over": 3 * MIB, "resized": 5 * MIB,
                "of_file": 6 * MIB, "segment": 7 * MIB, "moved_break": 4 * MIB}
    number, full = next((number, snapshot) for number, snapshot
                        in enumerate(result.json["snapshots"]) if snapshot["label"] == "full")
    assert values(result.json_path, "mapped", f"--snapshot={number}") == expected
    assert full["mapped_bytes"] == sum(expected.values())
    assert result.json["summary"]["peak_mapped_bytes"] == sum(expected.values()) + 2 * MIB
    assert values(result.json_path, "mapped") == {**expected, "with_holes": 10 * MIB}
    assert result.json["summary"]["peak_bytes"] < MIB
    assert "with_holes" not in result.massif_path.read_text()


def test_a_failed_call_changes_nothing_under_pages_as_heap():
    profile = harness.profile(program("calls"), "--pages-as-heap=yes").json
    assert [recorded.figure(profile, name) for name in ("with_holes", "segment")] \
        == [10 * MIB, 7 * MIB]
    assert profile["summary"]["peak_mapped_bytes"] is None


def test_threads_and_forks_that_race_to_map(profile_both_ways):
    result = profile_both_ways(program("racing"))
    assert values(result.json_path, "mapped") == {"reserved_arena": 8 * MIB, "leaking": 3 * MIB}


@pytest.mark.parametrize("options", [[], ["--sample=yes"], ["--allocator=jemalloc"]], ids=str)
def test_resident_and_untouched_bytes_by_stack(options):
    result = harness.profile(program("hidden"), *options)
    assert_about(values(result.json_path, "resident"), {**HIDDEN, "[unexplained]": 0})
    assert_about(values(result.json_path, "untouched"),
                 {"never_written": 200, "reserved_arena": 4056, "shared_table": 0, "written": 0})
    assert values(result.json_path, "mapped") == {"reserved_arena": 4096 * MIB,
                                                  "shared_table": 64 * MIB}
    assert result.json["snapshots"][-1]["rss_shared_bytes"] == pytest.approx(64 * MIB, abs=3 * MIB)


@pytest.mark.parametrize("has_filter", [False, True])
def test_neighbours_zero_pages_and_pages_given_back(has_filter):
    command = program("filtered", *program("neighbours")) if has_filter else program("neighbours")
    result = harness.profile(command, preload=True)
    assert_about(values(result.json_path, "resident"), NEIGHBOURS)


def test_memory_that_has_no_stack():
    with recorded.running(program("no_stacks", "wait")) as process:
        settled_snapshot(process.target)
    found = values("now.json", "resident")
    assert_about(found, {"[static data]": 16, "[thread stacks]": 20, "small_blocks": 16,
                         ALLOCATOR: 16, "[unexplained]": 24})
    assert found["[code and files]"] > 0


@pytest.mark.parametrize("scenario, name", [("brief_block", "written"),
                                            ("brief_mapping", "reserved_arena"),
                                            ("brief_small_blocks", "small_blocks")])
def test_a_brief_peak_is_read_before_it_goes(profile_both_ways, scenario, name):
    result = profile_both_ways(program(scenario))
    assert values(result.json_path, "resident")[name] > 56 * MIB
    peak = result.json["snapshots"][result.json["summary"]["peak_snapshot"]]
    assert scenario == "brief_mapping" or peak["rss_bytes"] > 56 * MIB


@pytest.mark.parametrize("scenario, name",
                         [("huge", "huge_pages"), ("paged_out", "reserved_arena")])
def test_the_rows_agree_with_smaps(scenario, name):
    """Whether the kernel grants huge pages, or has swap, is up to the machine."""
    with recorded.running(program(scenario, "wait")) as process:
        profile = settled_snapshot(process.target)
        rss, huge, swap = (smaps_total(process.target, key)
                           for key in ("Rss", "AnonHugePages", "Swap"))
    found = values("now.json", "resident")
    own = profile["snapshots"][-1]["own_rss_bytes"]
    assert sum(found.values()) + own == pytest.approx(rss, abs=4 * MIB)
    assert profile["residency"]["swap_bytes"] == pytest.approx(swap, abs=MIB)
    if scenario == "huge":
        assert huge - 32 * MIB <= found[name] <= huge + MIB
    else:
        assert_about(found, {name: 32 - swap / MIB})
        assert name not in values("now.json", "untouched")


def test_blocks_within_a_page_are_not_called_untouched_for_the_sake_of_larger_ones():
    path = harness.profile(program("sparse_buffers")).json_path
    assert_about(values(path, "resident"), {"small_blocks": 32, "never_written": 8})
    assert_about(values(path, "untouched"), {"small_blocks": 0, "never_written": 56})


@pytest.mark.parametrize("options", [[], ["--allocator=jemalloc"]], ids=str)
def test_what_ignore_fn_leaves_out_is_subtracted_once(options):
    result = harness.profile(program("two_large_blocks"), "--ignore-fn=written",
                             "--ignore-fn=left_neighbour", *options)
    found = values(result.json_path, "resident")
    assert_about(found, {"small_blocks": 48, "right_neighbour": 8, "written": 0,
                         "left_neighbour": 0})
    nameless = sum(size for name, size in found.items() if name.startswith("["))
    assert 56 * MIB <= nameless < 72 * MIB
    assert values(result.json_path, "mapped") == {"right_neighbour": 8 * MIB}
    assert 48 * MIB <= result.json["summary"]["peak_bytes"] < 49 * MIB


def test_ignore_fn_subtracts_a_mapped_block_once_under_pages_as_heap():
    whole, less = (harness.profile(program("two_large_blocks"), "--pages-as-heap=yes",
                                   *options).json["summary"]["peak_bytes"]
                   for options in ([], ["--ignore-fn=written"]))
    assert whole - less == pytest.approx(40 * MIB, abs=2 * MIB)


def test_a_private_mapping_of_the_zero_device_is_no_file():
    path = harness.profile(program("zero_device")).json_path
    assert "[private mapping]" in harness.massline("check", path, "--max-peak=10MiB",
                                                   status=2).stdout


def test_one_line_that_maps_two_kinds_names_both():
    text = views.report(harness.profile(program("two_kinds")).json_path, "--metric=mapped")
    assert "16.0 MiB [private mapping], 8.0 MiB [shared memory]" in text


def test_with_no_launcher_the_program_pays_for_every_reading():
    residency = harness.profile(program("neighbours"), preload=True).json["residency"]
    assert residency["own_cost_ns"] == residency["cost_ns"] > 0


def test_a_forked_worker(profile_both_ways):
    child, = profile_both_ways(program("forked")).folder.glob("profile.json.*")
    assert_about(values(child, "resident"), {"childs_own": 40, "reserved_arena": 32,
                                             "shared_table": 24, "written": 16})
    assert_about(values(child, "untouched"), {"written": 32})
    assert values(child, "mapped")["reserved_arena"] == 64 * MIB


def test_a_worker_that_only_writes_to_what_it_inherited(profile_both_ways):
    child, = profile_both_ways(program("writing_workers")).folder.glob("profile.json.*")
    assert_about(values(child, "resident"), {"written": 64})


def has_been_read(recording, least):
    """Looks in the header for a struct rec_reading that stands, so as to take none itself."""
    with open(recording, "rb") as file:
        words = memoryview(file.read(4096)).cast("Q")
    return any(claim == 2**64 - 1 and least <= rss < 2 * least
               for claim, rss in zip(words, words[2:]))


def test_the_launchers_last_reading_outlives_a_kill():
    with recorded.running(program("hidden", "wait")) as process:
        recording, = recorded.recordings()
        harness.wait_until(lambda: has_been_read(recording, 128 * MIB), "a reading")
        os.kill(process.target, signal.SIGKILL)
        process.communicate(timeout=60)
    assert_about(values("profile.json", "resident"), HIDDEN)


def test_the_highest_rss_counts_what_came_between_the_last_look_and_a_kill():
    with recorded.running(program("killed_unseen", "wait")) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        others = harness.wait_until(
            lambda: len(pids := {*map(int, children.read_text().split())} - {process.target}) == 2
            and pids, "the monitor and the witness")
        for pid in others:
            os.kill(pid, signal.SIGSTOP)
        try:
            print(file=process.stdin, flush=True)
            harness.wait_until(lambda: not Path(f"/proc/{process.target}").exists(), "its end")
        finally:
            for pid in others:
                os.kill(pid, signal.SIGCONT)
        process.communicate(timeout=60)
    assert 250 * MIB < harness.load_json("profile.json")["summary"]["peak_rss_bytes"] < 270 * MIB


def test_an_attached_process():
    with attaching.unprofiled(program("late", "wait")) as process:
        with attaching.attached(process.target) as command:
            attaching.do_a_round(process)
            settled_snapshot(process.target)
        attaching.finish(process)
    assert_about(values("profile.json", "resident"), {"written": 48, "never_written": 0})
    assert_about(values("profile.json", "untouched"), {"never_written": 200})
    assert command.json["summary"]["peak_mapped_bytes"] == 0


def test_the_mappings_of_an_attached_process():
    with attaching.unprofiled(program("late_calls", "wait")) as process:
        with attaching.attached(process.target):
            attaching.do_a_round(process)
            settled_snapshot(process.target)
        attaching.finish(process)
    assert values("profile.json", "mapped") == {
        "with_holes": 10 * MIB, "laid_over": 3 * MIB, "resized": 5 * MIB, "of_file": 6 * MIB,
        "segment": 7 * MIB, "moved_break": 4 * MIB, "reserved_arena": 64 * MIB}
    assert_about(values("profile.json", "resident"), {"reserved_arena": 40})
    assert views.first_function(views.report("profile.json"), "Resident: ") == "reserved_arena"


def test_mappings_are_followed_after_an_attach_that_was_killed():
    with attaching.unprofiled(program("late_calls", "wait")) as process:
        with attaching.attached(process.target) as command:
            tracer = int(Path(f"/proc/{command.pid}/task/{command.pid}/children").read_text())
            os.kill(command.pid, signal.SIGSTOP)
            os.kill(tracer, signal.SIGKILL)
            command.kill()
            command.wait()
            harness.wait_until(lambda: recorded.process_state(tracer) == "Z", "the tracer's end")
        with attaching.attached(process.target):
            attaching.do_a_round(process)
        attaching.finish(process)
    assert values("profile.json", "mapped")["reserved_arena"] == 64 * MIB


def test_attaching_to_threads_that_map_all_the_time():
    with attaching.unprofiled(program("always_mapping", "wait")) as process:
        for _ in range(3):
            harness.massline("attach", "--duration=0.02", *recorded.OUTPUTS, process.target)
            assert sum(values("profile.json", "mapped").values()) <= 2 * 65536
        attaching.finish(process)


def test_lines_of_python():
    Path("job.py").write_text("import mmap\n"
                              "unused = bytes(200 << 20)\n"
                              "table = mmap.mmap(-1, 64 << 20)\n"
                              "for _ in range(64): table.write(b'x' * (1 << 20))\n"
                              "objects = [[] for _ in range(300000)]\n")
    result = harness.profile(["/usr/bin/python3", "job.py"], "--python=yes")
    text = views.report(result.json_path, "--metric=resident")
    assert "job.py:3" in text and "[shared memory]" in text
    assert "job.py:2" in views.report(result.json_path, "--metric=untouched")
    assert sum(values(result.json_path, "mapped").values()) < 68 * MIB, "arenas are the allocator's"


def test_the_first_screen_leads_with_what_is_resident(hidden):
    text = views.report(hidden)
    assert text.index("\nResident: ") < text.index("\nAt the peak: ")
    assert views.first_function(text, "Resident: ") == "shared_table"
    assert "via [shared memory]" in views.section(text, "Resident: ")[0]
    assert "of RSS at its highest" in text
    assert re.search(r"Resident .* = [\d.]+ MiB of 224.0 MiB requested \+.* mapped.* shared",
                     " ".join(text.split()))
    assert views.first_function(text, "Untouched: ") == "reserved_arena"
    assert "\nResident: " not in views.report(views.ledger().json_path)


def test_exports_and_the_page_take_the_metrics(hidden):
    folded = views.export("folded", hidden, "--metric=resident").splitlines()
    assert sum(int(line.rpartition(" ")[2]) for line in folded) \
        == harness.load_json(hidden)["residency"]["rss_bytes"]
    assert f"shared_table {64 * MIB}" in views.export("folded", hidden, "--metric=mapped")
    harness.massline("html", hidden, "--metric=resident", "-o", "page.html")


def test_a_leak_of_mappings_is_found(profile_both_ways):
    result = profile_both_ways(program("leak"))
    assert views.first_function(views.report(result.json_path), "Growth") == "leaking"
    last = len(result.json["snapshots"]) - 1
    for arguments in ([views.ledger().json_path, result.json_path],
                      [result.json_path, "--metric=mapped", "--from=0", f"--to={last}"]):
        assert re.search(r"\+40.0 MiB.*leaking", harness.massline("diff", *arguments).stdout)


def test_top_shows_mappings():
    with recorded.running(program("hidden", "wait")) as process:
        settled_snapshot(process.target)
        for metric, first in (("mapped", "reserved_arena"), ("resident", "shared_table")):
            text = harness.massline("top", "--once", f"--sort={metric}", process.target).stdout
            assert "Mapped 4.1 GiB" in text
            assert first in text.partition(" Function")[2].splitlines()[1]


def test_check_does_not_pass_an_allocator_that_has_no_names(hidden):
    path = harness.profile(program("neighbours")).json_path
    said = harness.massline("check", path, "--max-peak=10MiB", status=2).stdout
    assert all(word in said for word in ("left_neighbour", "--max-rss", "--hide"))
    harness.massline("check", path, "--max-peak=100MiB")
    harness.massline("check", path, "--max-peak=10MiB", "--hide=*_neighbour")
    assert "left_neighbour" in harness.massline("check", path, "--max-rss=10MiB", status=1).stdout
    harness.massline("check", hidden, "--max-peak=225MiB")


def test_mappings_made_through_syscall(profile_both_ways):
    path = profile_both_ways(program("raw_calls")).json_path
    assert values(path, "mapped") == {"raw_map": 32 * MIB, "raw_resize": 5 * MIB}
    assert_about(values(path, "resident"), {"raw_map": 32, "[unexplained]": 0})
    assert "raw_map" in harness.massline("check", path, "--max-peak=10MiB", status=2).stdout


def test_check_does_not_pass_memory_whose_mapping_was_not_seen():
    path = harness.profile(program("unseen")).json_path
    assert "[unexplained]" in harness.massline("check", path, "--max-peak=10MiB", status=2).stdout
    harness.massline("check", path, "--max-peak=100MiB")
    harness.massline("check", path, "--max-peak=10MiB", "--hide=unexplained")


def test_check_passes_the_heap_of_go():
    Path("go.c").write_text('__attribute__((section(".go.buildinfo"))) char go_mark[32] = "Go";')
    library = harness.compile_program(Path("go.c").resolve(), "-c")
    path = harness.profile([harness.compile_program("known_pages.c", library), "unseen"]).json_path
    assert_about(values(path, "resident"), {"[unexplained, and Go's own heap]": 64})
    harness.massline("check", path, "--max-peak=10MiB")


def test_check_passes_what_go_maps_through_libc():
    command = [harness.compile_program("known_pages.c", "-Draw_map=x_cgo_mmap"), "raw_calls"]
    harness.massline("check", harness.profile(command).json_path, "--max-peak=10MiB")


def test_check_passes_large_blocks_that_the_user_has_left_out():
    path = harness.profile(program("brief_block"), "--ignore-fn=written").json_path
    harness.massline("check", path, "--max-peak=10MiB")


def test_check_finds_the_mappings_behind_a_wrapper():
    path = harness.profile(["timeout", "600", *program("neighbours")]).json_path
    assert "left_neighbour" in harness.massline("check", path, "--max-peak=10MiB", status=2).stdout


def test_what_a_library_maps_before_anything_is_allocated(profile_both_ways):
    Path("early.c").write_text(
        "#include <sys/mman.h>\nvoid *arena;\n__attribute__((constructor)) void early(void)"
        "{ arena = mmap(0, 8 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }")
    library = harness.compile_program(Path("early.c").resolve(), "-shared", "-fPIC")
    command = [harness.compile_program("known_pages.c", "-Wl,--no-as-needed", library), "calls"]
    assert values(profile_both_ways(command).json_path, "mapped")["early"] == 8 * MIB


@pytest.mark.parametrize("table, column", [("resident_sites", "resident_bytes"),
                                           ("mapped_changes", "site"), ("sites", "kind")])
def test_tables_that_do_not_fit_are_refused(hidden, table, column):
    def spoil(document):
        document[table][column] = ",".join(["77"] * document[table]["count"])
    path = views.edited(harness.Profiled(0, "", "", hidden.parent, hidden, None), spoil)
    assert "do not fit" in harness.massline("report", path, status=1).stderr


def test_thousands_of_an_allocators_mappings_are_not_the_programs():
    library = harness.compile_program("scattered_allocator.c", "-DLIBRARY", "-shared", "-fPIC",
                                      "-fno-builtin")
    result = harness.profile([harness.compile_program("scattered_allocator.c", "-O0")],
                             f"--allocator={library}", "--leak-check=yes")
    assert result.json["summary"]["leaks"]["definite_blocks"] >= 2990
    assert result.json["summary"]["peak_mapped_bytes"] == 0
