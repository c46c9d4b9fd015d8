"""The page of `massline html`, in headless Chromium."""
import json
import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import harness

HOSTILE = "</script><img src=x onerror=alert(1)><!-- @SCRIPT@ &amp;"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", "window-size=1280,800",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    yield driver
    driver.quit()


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.path = Path.cwd() / "page.html"

    def open(self, profile_path):
        harness.massline("html", profile_path, "-o", self.path)
        self.driver.get(self.path.as_uri())

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def named(self, selector, text):
        return next(item for item in self.driver.find_elements(By.CSS_SELECTOR, selector)
                    if item.text == text)

    def texts(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def rows(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map(row => [...row.children].map(cell => cell.textContent))", selector)

    def frame_share(self, name):
        return self.named(".frame", name).rect["width"] / self.find("#frames").rect["width"]

    def requests(self):
        events = [json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance")]
        return {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"
                and event["params"]["documentURL"] == self.path.as_uri()}


@pytest.fixture
def page(browser):
    """Whatever a test does, the page must log nothing and fetch nothing."""
    opened = Page(browser)
    yield opened
    assert browser.get_log("browser") == []
    assert opened.requests() - {"data:,"} == {opened.path.as_uri()}


@pytest.fixture
def phases(page):
    run = harness.profile([harness.compile_program("page_phases.c", "-O0"), HOSTILE])
    page.open(run.json_path)
    return run


def test_the_numbers_equal_the_jsons(page, phases):
    summary = phases.json["summary"]
    facts = {title: rest for title, *rest in page.rows("#facts > div")}
    assert facts["Peak heap"][1].startswith(f"{summary['peak_bytes']:,} B")
    assert facts["Allocations"][0] == f"{summary['allocations']:,}"
    assert facts["Bytes allocated"][1] == f"{summary['allocated_bytes']:,} B"
    assert page.rows("tbody tr")[0][:6] == [
        "read_buffer", "page_phases.c", "976.6 KiB", "0 B", "976.6 KiB", "1"]
    assert "976.6 KiB" in harness.massline("report", phases.json_path).stdout
    assert page.frame_share("read_buffer") == pytest.approx(1000000 / 1300000, abs=0.002)
    assert page.find("svg text.peak").text == "peak 1.2 MiB"


def test_the_command_and_labels_stay_text(page, phases):
    assert page.find("#command").text.endswith(f" '{HOSTILE}'")
    assert page.texts("svg .label") == ["table <b>built</b>"]
    assert page.texts("img, b") == []


def test_function_names_stay_text(page, phases):
    Path("hostile").write_text(phases.massif_path.read_text().replace("read_buffer", HOSTILE))
    page.open("hostile")
    page.find("#full-names").click()
    for part in (".frame", "#tree .name", "#legend .name", "tbody .name"):
        assert HOSTILE in page.texts(part)
    assert page.texts("img") == []


def test_choosing_a_snapshot_shows_its_tree(page, phases):
    assert "the peak" in page.find("#snapshot-title").text
    assert [(row[0], row[2]) for row in page.rows("#tree li")[:3]] == [
        ("976.6 KiB", "read_buffer"), ("976.6 KiB", "parse_input"), ("976.6 KiB", "main")]

    chart = page.find("#chart")
    chart.send_keys(Keys.HOME)
    assert page.texts("#tree li") == ["Nothing is allocated."]
    ActionChains(page.driver).move_to_element_with_offset(
        chart, chart.rect["width"] / 2 - 3, 60).click().perform()
    index = int(chart.get_attribute("aria-valuenow"))
    assert index > len(phases.json["snapshots"]) - 4
    assert f"({phases.json['snapshots'][index]['heap_bytes']:,} B)" in page.texts(".hint")[1]
    chart.send_keys(Keys.END)
    assert page.rows("#tree li")[0][:3] == ["293.0 KiB", "100.0%", "build_table"]
    assert page.rows("#tree li")[0][3].startswith("page_phases.c:")

    page.find("#tree").send_keys(Keys.ARROW_LEFT)
    assert len(page.rows("#tree li")) == 1
    page.find("#tree").send_keys(Keys.ARROW_RIGHT)
    assert page.rows("#tree li")[1][2] == "main"

    Select(page.find("#metric")).select_by_value("-1")
    assert page.frame_share("build_table") == pytest.approx(1, abs=0.002)


def test_zoom_inversion_and_metric(page, phases):
    page.named(".frame", "build_table").click()
    assert page.frame_share("build_table") == pytest.approx(1, abs=0.002)
    assert "read_buffer" not in page.texts(".frame")
    assert page.rows("tr.chosen")[0][0] == "build_table"
    page.find("#reset-zoom").click()
    assert page.texts(".frame")[1:] == ["main", "parse_input", "read_buffer", "build_table"]

    page.find("#flame").send_keys(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.texts(".frame")[1:] == ["main", "build_table"]
    page.find("#flame").send_keys(Keys.ESCAPE)

    page.find("#invert").click()
    assert page.texts(".frame")[1:4] == ["read_buffer", "parse_input", "main"]
    Select(page.find("#metric")).select_by_visible_text("Allocation calls")
    assert page.texts(".frame") == ["all: 5,002 (100.0%)", "format_line", "main"]


def test_search(page, phases):
    ActionChains(page.driver).send_keys("/", "PARSE").perform()
    assert page.texts(".frame.match") == ["parse_input"]
    assert page.find("#matches").text == "Matched: 976.6 KiB (76.9%)"
    assert page.texts("tbody .name") == ["parse_input"]


def test_sorting_and_the_link_to_the_flame_graph(page, phases):
    page.named("th", "Allocation calls").click()
    assert page.texts("tbody .name")[0] == "format_line"
    page.named("th", "Allocation calls").click()
    assert page.texts("tbody .name")[-1] == "format_line"
    page.named("th", "Function").click()
    assert page.texts("tbody .name") == sorted(page.texts("tbody .name"))
    page.named("th", "At the peak").click()
    page.find("#with-callees").click()
    assert page.texts("tbody .name")[0] == "main"
    page.named("tbody .name", "build_table").click()
    assert page.texts(".frame.match") == ["build_table"]


def test_themes_and_laptop_width(page, phases):
    def background():
        return page.find("body").value_of_css_property("background-color")

    first = background()
    page.find("#theme").send_keys(Keys.ENTER)
    assert background() != first
    assert page.driver.execute_script(
        "return document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_an_empty_profile(page):
    page.open(harness.profile(["true"]).json_path)
    assert page.texts("#tree li") == ["Nothing is allocated."]


def test_a_massif_file_without_trees_has_its_timeline(page):
    Path("plain").write_text("desc: (none)\ncmd: ./prog\ntime_unit: ms\n" + "".join(
        f"#-----------\nsnapshot={n}\n#-----------\ntime={n}\nmem_heap_B={size}\n"
        "mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=empty\n"
        for n, size in enumerate([0, 2048, 1024])))
    page.open("plain")
    assert page.find("svg text.peak").text == "peak 2.0 KiB"
    assert page.texts("#tree li") == ["The file has no tree for this snapshot."]
    page.find("#chart").send_keys(Keys.RIGHT)
    assert "heap 1.0 KiB" in page.find("#snapshot-facts").text


def test_a_file_from_valgrind(page):
    harness.run(["valgrind", "--tool=massif", "--massif-out-file=theirs", "ls", "-l", "/"])
    page.open("theirs")
    assert page.find("#command").text == "ls -l /"
    assert page.find("#invert").is_selected()
    assert len(page.texts("svg .layer")) > 3


def test_an_interpreters_page_is_small_and_says_what_was_pruned(page):
    script = "import ast, argparse; trees = [ast.parse(open(argparse.__file__).read())]"
    run = harness.profile(["/usr/bin/python3", "-c", script], env={"PYTHONMALLOC": "malloc"})
    page.open(run.json_path)
    assert page.path.stat().st_size < 5000000
    assert "Pruned" in page.find("#notes").text
    page.find("#chart").send_keys("p")
    assert f"({run.json['summary']['peak_bytes']:,} B)" in page.find("#snapshot-facts").text
