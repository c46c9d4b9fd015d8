"""A page of `massline html`, open in a browser."""
import json
from pathlib import Path

from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import harness


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.path = Path.cwd() / "page.html"
        self.run = driver.execute_script

    def open(self, *arguments, fragment=""):
        harness.massline("html", *arguments, "-o", self.path)
        self.visit(self.path.as_uri() + fragment)

    def visit(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)
        self.watch()

    def watch(self):
        """The table is drawn last, so a script that failed to start has not drawn it."""
        assert self.texts("th")
        self.run("window.errors = []; addEventListener('error', e => errors.push(e.message))")

    def narrow_to(self, width):
        """In a frame, since no browser makes its window as narrow as a telephone."""
        Path("frame.html").write_text(
            f'<iframe src="page.html" style="border: 0; width: {width}px; height: 640px">')
        self.driver.get(Path("frame.html").absolute().as_uri())
        self.driver.switch_to.frame(self.find("iframe"))
        self.watch()

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def named(self, selector, text):
        return self.run("""
            const item = [...document.querySelectorAll(arguments[0])]
                .find(each => each.textContent === arguments[1]);
            item.scrollIntoView({block: 'center'});
            return item""", selector, text)

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def rows(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map(row => [...row.children].map(cell => cell.textContent))", selector)

    def value(self, selector):
        return self.run("return document.querySelector(arguments[0]).value", selector)

    def frames(self):
        """The flame graph's labels, but for the root's."""
        return self.texts(".frame")[1:]

    def frame_share(self, name):
        return self.named(".frame", name).rect["width"] / self.find("#frames").rect["width"]

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(str(value))

    def actions(self):
        return ActionChains(self.driver, duration=0)

    def press(self, *keys, on=None):
        if on:
            self.run("document.querySelector(arguments[0]).focus()", on)
        self.actions().send_keys(*keys).perform()

    def assert_quiet(self):
        """Only Chromium tells what it logged and fetched."""
        assert self.run("return window.errors") == []
        if self.driver.name != "chrome":
            return
        assert self.driver.get_log("browser") == []
        events = [json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance")]
        assert {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"
                and event["params"]["documentURL"] == self.path.as_uri()
                } - {"data:,"} == {self.path.as_uri()}
