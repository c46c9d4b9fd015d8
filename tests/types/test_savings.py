"""Each kind of advice is checked by following it."""
import pytest

import harness
import typed
from harness import views


@pytest.fixture
def program():
    return harness.compile_program("wasteful.cc", "-std=c++17")


@pytest.mark.parametrize("way", ["growing_vector", "growing_string", "growing_buffer"])
def test_regrowth(program, way):
    typed.follow_advice(program, way, "regrowth", typed.total("allocated_bytes"))


def test_a_program_that_wastes_nothing_gets_no_advice(program):
    profiled = harness.profile([program, "thrifty"], "--inspect=yes")
    assert [each for each in typed.savings(profiled) if each["kind"] != "pinned"] == []


@pytest.mark.parametrize("way", ["roomy_vectors", "roomy_strings"])
def test_unused_capacity(program, way):
    typed.follow_advice(program, way, "unused_capacity", typed.total("live_bytes"), "--inspect=yes")


def test_no_byte_is_promised_twice(program):
    profiled = typed.follow_advice(program, "one_roomy_vector", "unused_capacity",
                                   typed.total("live_bytes"), "--inspect=yes")
    assert sum(each["bytes"] for each in typed.savings(profiled)) <= 32 << 20


def test_shrinking_is_not_promised_as_rounding_too(program):
    profiled = harness.profile([program, "roomy_and_over"], "--inspect=yes")
    kinds = {each["kind"] for each in typed.savings(profiled)}
    assert "unused_capacity" in kinds and "rounding" not in kinds


def test_the_room_that_a_vector_made_for_itself_was_not_asked_for(program):
    profiled = harness.profile([program, "just_moved"])
    assert [each["kind"] for each in typed.savings(profiled)] == ["regrowth"]


def test_duplicates_are_found_and_never_stored(program):
    profiled = typed.follow_advice(program, "copies", "duplicates", typed.total("live_bytes"),
                                   "--inspect=yes")
    assert typed.savings(profiled)[0]["bytes"] == 9990 * 161
    assert "secret" not in profiled.json_path.read_text()


def test_untouched(program):
    profiled = typed.follow_advice(program, "oversized", "untouched", typed.total("peak_bytes"))
    assert "untouched" in views.section(views.report(profiled.json_path), "Savings")[0]
    assert "--inspect=yes" in views.report(profiled.json_path, "--view=savings")


def test_pinned(program):
    typed.follow_advice(program, "survivors", "pinned",
                        lambda profiled: profiled.json["inspection"]["pinned_bytes"],
                        "--inspect=yes")


@pytest.mark.parametrize("allocator, size", [("glibc", 41), ("jemalloc", 1030), ("mimalloc", 520)])
def test_rounding(program, allocator, size):
    options = [] if allocator == "glibc" else [f"--allocator={allocator}"]
    typed.follow_advice(program, "just_over", "rounding", lambda profiled: int(profiled.stdout),
                        *options, env={"SIZE": str(size)})


def test_the_view_refuses_what_it_cannot_use(program):
    profiled = harness.profile([program, "growing_buffer"])
    for arguments, words in (([profiled.massif_path], "needs the JSON"),
                             ([profiled.json_path, "--metric=live"], "takes no --metric")):
        assert words in harness.massline("report", "--view=savings", *arguments, status=None).stderr
    path = views.edited(profiled, lambda document: document["regrowths"].update(site="99999"))
    assert "has no site" in harness.massline("report", path, status=None).stderr
