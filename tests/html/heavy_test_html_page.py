"""The page of `massline html`, in headless Chromium and Firefox."""
import json
import re
from pathlib import Path

import pytest
from selenium.webdriver import Keys

import harness
from harness import browsers, massif_file, prefork, valgrind_massif
from harness.html_page import Page

HOSTILE = "</script><img src=x onerror=alert(1)><!-- @SCRIPT@ &amp;"


@pytest.fixture(scope="module", params=browsers.BROWSERS)
def browser(request, tmp_path_factory):
    with browsers.BROWSERS[request.param](tmp_path_factory.mktemp(request.param)) as driver:
        driver.set_window_size(1400, 900)
        yield driver


@pytest.fixture
def page(browser):
    """Whatever a test does, the page must log nothing and fetch nothing."""
    opened = Page(browser)
    yield opened
    opened.assert_quiet()


def profile_phases(argument):
    return harness.profile([harness.compile_program("page_phases.c", "-O0"), argument])


@pytest.fixture
def phases(page):
    run = profile_phases(HOSTILE)
    page.open(run.json_path)
    return run


def labelled(run):
    return next(index for index, each in enumerate(run.json["snapshots"]) if each["label"])


def test_the_numbers_equal_the_jsons(page, phases):
    summary = phases.json["summary"]
    facts = {title: rest for title, *rest in page.rows("#facts > div")}
    assert facts["Peak heap"][1].startswith(f"{summary['peak_bytes']:,} B")
    assert facts["Allocations"][0] == f"{summary['allocations']:,}"
    assert facts["Bytes allocated"][1] == f"{summary['allocated_bytes']:,} B"
    assert page.rows("tbody tr")[0][:6] == [
        "read_buffer", "page_phases.c", "976.6 KiB", "0 B", "976.6 KiB", "1"]
    assert page.frame_share("read_buffer") == pytest.approx(1000000 / 1300000, abs=0.002)
    assert page.text("svg text.peak") == "peak 1.2 MiB"
    assert page.texts(".banner") == []

    def background():
        return page.run("return getComputedStyle(document.body).backgroundColor")

    first = background()
    page.press(Keys.ENTER, on="#theme")
    assert background() != first


def test_retainers_and_lost_blocks(page):
    program = harness.compile_program("leaks.c")
    page.open(harness.profile([program, "server"], "--leak-check=yes").json_path)
    assert page.texts("#retainers dt")[0] == "9.5 MiB in 100,000 blocks"
    assert re.match(r"clients \(leaks.c:\d+\) .*table_grow.*client_new.*read_body",
                    page.texts("#retainers dd")[0])
    page.open(harness.profile([program, "leak_kinds"], "--leak-check=yes").json_path,
              fragment="#metric=lost")
    assert page.frame_share("definite") > 0.99


def test_users_text_stays_text(page, phases):
    assert page.text("#command").endswith(f" '{HOSTILE}'")
    assert page.texts("svg .label") == ["table <b>built</b>"]
    assert page.texts("img, b") == []
    Path("hostile").write_text(phases.massif_path.read_text().replace("read_buffer", HOSTILE))
    page.open("hostile", fragment="#fullNames=true&func=0&search=%3Cimg%20src")
    for part in (".frame.match", "#tree .name", "#legend .name", "tbody .name", "#calls-name"):
        assert HOSTILE in page.texts(part)
    assert page.texts("img") == []


def view(page):
    """What the controls say, and what the panels show."""
    return page.run("""
        const all = selector => [...document.querySelectorAll(selector)];
        return [all('#metric, #search').map(control => control.value), all('#invert')[0].checked,
                all('.frame, tbody .name, #snapshot-title').map(item => item.textContent)]""")


def test_links_and_history(page, phases):
    views = [view(page)]
    for step in (lambda: page.press(Keys.END, on="#chart"),
                 lambda: page.choose("#metric", "allocated"),
                 lambda: page.find("#invert").click(),
                 lambda: page.named(".frame", "build_table").click(),
                 lambda: page.press("/", "main")):
        step()
        views.append(view(page))
        assert views[-1] != views[-2]
    link = page.driver.current_url

    def reaches(expected):
        harness.wait_until(lambda: view(page) == expected, "the view")

    for expected in views[-2::-1]:
        page.driver.back()
        reaches(expected)
    for expected in views[1:]:
        page.driver.forward()
        reaches(expected)
    page.press(Keys.ESCAPE)
    reaches(views[-2])
    page.press(*[Keys.ESCAPE] * 8)
    reaches(views[0])

    page.visit(link)
    assert view(page) == views[-1]
    page.driver.back()
    page.driver.forward()
    page.watch()
    reaches(views[-1])
    page.press(*[Keys.ESCAPE] * 8)
    reaches(views[0])

    page.visit(page.path.as_uri() + "#metric=x&snapshot=1e9&zoom=-1&func=.5&compare=99999&sort=%")
    assert view(page) == views[0]


def test_names_and_stacks_can_be_copied(page, phases):
    def pasted():
        page.run("const box = document.createElement('textarea');"
                 "box.id = 'box'; document.body.append(box); box.focus()")
        page.actions().key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()
        return page.run("const {value} = box; box.remove(); return value")

    def copy():
        page.actions().key_down(Keys.CONTROL).send_keys("c").key_up(Keys.CONTROL).perform()

    page.press(Keys.DOWN, Keys.DOWN, on="#tree")
    copy()
    assert re.fullmatch(r"read_buffer  page_phases.c:\d+\nparse_input  .*\nmain  .*", pasted())
    page.named(".frame", "parse_input").click()
    page.named("#flame-stack button", "Copy stack").click()
    assert pasted() == "parse_input  page_phases.c\nmain  page_phases.c"
    page.named("#calls-tools button", "Copy name").click()
    assert pasted() == "parse_input"

    link = page.driver.current_url
    name = page.named("tbody .name", "build_table")
    page.actions().move_to_element_with_offset(name, 1 - name.rect["width"] // 2, 0) \
        .click_and_hold().move_by_offset(60, 0).move_by_offset(60, 0).release().perform()
    copy()
    assert (pasted(), page.driver.current_url) == ("build_table", link)


def test_one_selection_drives_every_panel(page, phases):
    assert [(row[0], row[2].split()[0]) for row in page.rows("#tree li")[:3]] == [
        ("976.6 KiB", "read_buffer"), ("976.6 KiB", "parse_input"), ("976.6 KiB", "main")]
    page.press(Keys.HOME, on="#chart")
    assert (page.texts("#tree li"), page.frames()) == (["Nothing is allocated."], [])
    chart = page.find("#chart")
    page.actions().move_to_element_with_offset(
        chart, chart.rect["width"] // 2 - 3, 60).click().perform()
    index = int(page.value("#metric") == "snapshot" and chart.get_attribute("aria-valuenow"))
    assert index > len(phases.json["snapshots"]) - 4
    page.press(Keys.END)
    assert page.rows("#tree li")[0][:2] == ["293.0 KiB", "100.0%"]
    assert page.frames() == ["main", "build_table"]
    assert page.rows("tbody tr")[0][:3] == ["build_table", "page_phases.c", "293.0 KiB"]

    page.choose("#metric", "calls")
    assert page.texts(".frame") == ["all: 5,002 (100.0%)", "main", "format_line"]
    assert page.texts("tbody .name")[0] == page.texts("#tree .name")[0] == "format_line"
    page.named("th .action", "Allocation calls").click()
    assert page.texts("tbody .name")[-1] == "format_line"
    page.named("th .action", "Function").click()
    assert page.texts("tbody .name") == sorted(page.texts("tbody .name"))
    page.named("th .action", "At the peak").click()
    page.find("#callees").click()
    assert (page.value("#metric"), page.texts("tbody .name")[0]) == ("peak", "main")
    assert "the peak" in page.text("#snapshot-title")


def test_finding_a_function_during_a_search_or_a_zoom(page, phases):
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER, on="#flame")
    assert page.frames() == ["main", "build_table"]
    assert page.rows("tr.chosen")[0][0] == "build_table"
    page.press("/", " PARSE ")
    assert page.text("#matches") == "Matched: 976.6 KiB (76.9%)"
    assert page.texts("tbody .name") == ["parse_input"]
    page.named("tbody .name", "parse_input").click()
    assert page.texts(".frame.chosen") == page.texts(".frame.match") == ["parse_input"]

    assert page.rows("#callers li") == [["976.6 KiB", "main page_phases.c"]]
    assert page.rows("#callees-list li") == [["976.6 KiB", "read_buffer page_phases.c"]]
    page.named("#callers .name", "main").click()
    assert page.texts("#callees-list .name") == ["parse_input", "build_table"]
    assert "with callees 1.2 MiB (100.0%) · self 0 B" in page.text("#calls-facts")


def changes_in_diff(*arguments):
    lines = harness.massline("diff", *arguments).stdout.splitlines()[1:]
    return [re.match(r" *(\S+ \w+) to (\S+ \w+) +(\w+)", line).groups() for line in lines]


def changes_in_table(page):
    return [(change, new, name) for name, _, _, new, change in page.rows("tbody tr")]


def test_comparing_two_snapshots(page, phases):
    peak = page.find("#chart").get_attribute("aria-valuenow")
    page.choose("#compare", labelled(phases))
    assert changes_in_table(page) == [("+976.6 KiB", "976.6 KiB", "read_buffer")] == \
        changes_in_diff(phases.json_path, f"--from={labelled(phases)}", f"--to={peak}")
    assert page.texts(".frame.rose") == page.frames() == [
        f"{name} +976.6 KiB" for name in ("main", "parse_input", "read_buffer")]
    page.press("c", Keys.END, on="#chart")
    assert page.texts(".frame.fell")[-1] == "read_buffer -976.6 KiB"
    page.choose("#metric", "calls")
    assert page.value("#compare") == "none"

    page.press("p", on="#chart")
    chart = page.find("#chart")
    page.actions().key_down(Keys.SHIFT).move_to_element_with_offset(
        chart, 4 - chart.rect["width"] // 2, 110).click().key_up(Keys.SHIFT).perform()
    assert page.text("#tree-title") == f"Snapshots 0 to {peak}"


def test_comparing_with_a_baseline(page):
    old = profile_phases("").json_path
    source = Path("changed.c").absolute()
    source.write_text("\n\n" + harness.source("page_phases.c").read_text()
                      .replace("300000", "100000").replace("1000000", "1500000"))
    new = harness.profile([harness.compile_program(source, "-O0")]).json_path
    page.open(new, f"--baseline={old}")
    assert changes_in_table(page) == changes_in_diff(old, new, "--metric=peak") == [
        ("+488.3 KiB", "1.4 MiB", "read_buffer"), ("-195.3 KiB", "97.7 KiB", "build_table")]
    assert page.frame_share("build_table -195.3 KiB") == pytest.approx(2 / 7, abs=0.002)
    assert page.texts(".frame")[0] == "all: +293.0 KiB (1.2 MiB → 1.5 MiB)"
    page.choose("#metric", "calls")
    assert page.texts("#tree li") == ["Nothing changed."]
    page.choose("#compare", "none")
    assert page.frames() == ["main", "format_line"]


def test_a_file_from_valgrind_has_ms_prints_outline(page):
    path = valgrind_massif.write(["jq", "-n", "[range(3000) | [.]] | length"], "--time-unit=B")
    page.open(path)
    table = re.findall(r"^ *\d+ +([\d,]+) +([\d,]+) +[\d,]+ +[\d,]+ +[\d,]+$",
                       harness.run(["ms_print", path]).stdout, re.MULTILINE)
    totals = [int(total.replace(",", "")) for _, total in table]
    heights = page.run("return [...document.querySelector('.outline').points].map(p => p.y)")[::2]
    floor, top = max(heights), min(heights)
    assert [(floor - y) / (floor - top) for y in heights] == pytest.approx(
        [total / max(totals) for total in totals], abs=0.001)

    assert "killed" not in page.text("main")
    assert "in bytes allocated and freed" in page.text(".banner") and page.texts(".layer")
    snapshots = massif_file.parse(path).snapshots
    bare = next(index for index, each in enumerate(snapshots) if each.heap and not each.tree)
    page.press(Keys.HOME, *[Keys.RIGHT] * bare, on="#chart")
    assert f"({snapshots[bare].heap:,} B)" in page.text("#snapshot-facts")
    assert page.find("body").text.count("no tree for this") == 1
    assert not page.find("#flame").rect["height"]
    page.find("#no-tree .link:last-child").click()
    assert page.frames()


def test_profiles_with_nothing_to_show(page):
    page.open(harness.profile(["true"]).json_path)
    assert page.texts("#tree li") == ["Nothing is allocated."]
    Path("plain").write_text("desc: (none)\ncmd: ./prog\ntime_unit: ms\n" + "".join(
        f"#-----------\nsnapshot={n}\n#-----------\ntime={n}\nmem_heap_B={size}\n"
        "mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=empty\n"
        for n, size in enumerate([0, 2048, 1024])))
    page.open("plain")
    assert page.text("svg text.peak") == "peak 2.0 KiB"
    page.press(Keys.RIGHT, on="#chart")
    assert "heap 1.0 KiB" in page.text("#snapshot-facts")


@pytest.mark.parametrize("width", [360, 900])
def test_all_can_be_reached_and_read_on_a_narrow_screen(page, width):
    name = "read_" + "very_long_" * 30 + "buffer"
    profile = profile_phases("").json
    Path("long.json").write_text(json.dumps(profile).replace("read_buffer", name))
    page.open("long.json")
    page.narrow_to(width)
    page.find("#legend .action").click()
    assert page.run("""
        return [...document.querySelectorAll('header *, button, select, input, th, svg, li')]
            .filter(item => item.getBoundingClientRect().right > innerWidth)""") == []
    assert page.run("return document.querySelector('tbody .name').clientWidth") > 150

    page.find("#calls-close").click()
    is_cut = ("const {scrollWidth, clientWidth} = document.querySelector(arguments[0]);"
              "return scrollWidth > clientWidth")
    for focus, text in (("#legend .action", "#legend .name"), ("#tree", "#tree .what"),
                        ("tbody .name", "tbody .name")):
        assert page.run(is_cut, text)
        page.find(focus).send_keys(Keys.SHIFT)
        assert name in page.texts(text)[0] and not page.run(is_cut, text)
    page.press(Keys.DOWN, Keys.DOWN, Keys.DOWN, on="#flame")
    assert page.text("#flame-stack .full-name") == name
    assert not page.run(is_cut, "#flame-stack")


def test_a_killed_run_says_how_it_ended_and_what_was_growing(page):
    run = harness.profile(
        [harness.compile_program("page_phases.c", "-O0"), "leak"], status=None)
    page.open(run.json_path)
    assert page.text(".banner.alert strong").startswith("The program was killed by SIGKILL")
    assert page.texts(".banner .name") == ["remember_request"]
    page.find(".banner .name").click()
    assert (page.value("#metric"), page.texts(".frame.chosen")) == ("growth", ["remember_request"])


def test_a_large_profile_stays_small_however_far_one_reads(page):
    script = "import ast, argparse; trees = [ast.parse(open(argparse.__file__).read())]"
    run = harness.profile(["/usr/bin/python3", "-c", script], env={"PYTHONMALLOC": "malloc"})
    page.open(run.json_path)
    assert page.path.stat().st_size < 5000000
    assert "Pruned" in page.text("#notes")
    assert f"({run.json['summary']['peak_bytes']:,} B)" in page.text("#snapshot-facts")
    first = page.texts("tbody .name")
    page.press(Keys.ENTER, Keys.ENTER, Keys.ENTER, on="#more-rows")
    assert len(page.texts("tbody .name")) == len(first) and page.texts("tbody .name") != first

    assert len(page.texts("#frames *")) < 600
    x, y = page.run("""
        const path = document.querySelector('#slivers path');
        const [left, top] = path.getAttribute('d').match(/\\d+/g).map(Number);
        document.querySelector('#flame').scrollIntoView({block: 'center'});
        const origin = document.querySelector('#frames').getBoundingClientRect();
        return [Math.round(origin.left) + left + 1, Math.round(origin.top) + top + 9]""")
    actions = page.actions()
    actions.w3c_actions.pointer_action.move_to_location(x, y).click()
    actions.perform()
    assert "zoom=" in page.driver.current_url and page.text(".frame.current") != ""

    page.press(Keys.ESCAPE)
    page.press(*[Keys.DOWN] * 45, on="#flame")
    assert page.texts(".frame.current")
    assert len(page.find("#flame-stack .stack").get_attribute("textContent").splitlines()) > 10
    assert page.run("return document.querySelectorAll('*').length") < 10000


@pytest.fixture
def server():
    return prefork.run_phases().json_path


def test_a_whole_run(page, server):
    page.open("--whole-run", server)
    facts = {title: value for title, value, _ in page.rows("#facts > div")}
    assert (facts["Highest total heap"], facts["Processes"]) == ("100.1 MiB", "6")
    assert page.text("svg text.peak") == "peak 100.1 MiB"
    at_peak = page.rows("tbody tr")
    assert at_peak[0][:2] == ["5 × worker N", "71.5 MiB"]
    assert re.match(r"worker 3 pid .*28.6 MiB +hold_requests", at_peak[1][0])

    page.press(Keys.HOME, on="#chart")
    at_start = page.rows("tbody tr")
    assert at_start != at_peak
    page.choose("#measure", "resident")
    assert "the highest PSS" in page.text("#moment-title")
    link = page.driver.current_url
    for rows in (at_start, at_peak):
        page.driver.back()
        harness.wait_until(lambda: page.rows("tbody tr") == rows, "the step before")
        assert page.value("#measure") == "heap"
    page.visit(link)
    assert page.value("#measure") == "resident"

    page.narrow_to(360)
    assert page.run("""
        return [...document.querySelectorAll('header *, button, select, th, td, svg, li')]
            .filter(item => item.getBoundingClientRect().right > innerWidth)""") == []


def test_several_files_share_one_clock_and_titles_stay_text(page):
    prefork.run_phases(preload=True)
    paths = sorted(Path().glob("massline.*.json"))
    for path in paths:
        path.write_text(path.read_text().replace("worker 3", HOSTILE))
    page.open(*paths)
    assert page.rows("#facts > div")[-1][:2] == ["Processes", "5"]
    assert "joined from each file" in page.text("#exactness")
    assert HOSTILE in page.texts("tbody .full-name") and page.texts("img") == []
