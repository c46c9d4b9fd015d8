"""Headless Chromium and Firefox, both as Selenium drivers.

Debian has no geckodriver. All that it does is pass WebDriver's commands on to Firefox's own
Marionette port, so a few lines here stand in for it.
"""
import contextlib
import json
import os
import shutil
import socket
import subprocess

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.chrome.service import Service

import harness

ELEMENT_KEY = "element-6066-11e4-a52e-4f735466cecf"

MARIONETTE_NAMES = {
    "newSession": "NewSession", "get": "Navigate", "getCurrentUrl": "GetCurrentURL",
    "goBack": "Back", "goForward": "Forward", "refresh": "Refresh",
    "findElement": "FindElement", "findElements": "FindElements",
    "findChildElements": "FindElements", "clickElement": "ElementClick",
    "sendKeysToElement": "ElementSendKeys", "getElementText": "GetElementText",
    "getElementRect": "GetElementRect", "getElementTagName": "GetElementTagName",
    "isElementSelected": "IsElementSelected", "isElementEnabled": "IsElementEnabled",
    "w3cExecuteScript": "ExecuteScript", "w3cExecuteScriptAsync": "ExecuteAsyncScript",
    "actions": "PerformActions", "screenshot": "TakeScreenshot", "setWindowRect": "SetWindowRect",
    "switchToFrame": "SwitchToFrame", "getElementAttribute": "GetElementAttribute",
}

FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.startup.page": 0,
    "browser.newtabpage.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Marionette:
    """A Selenium command executor. Each message is its length, a colon, and JSON."""

    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def execute(self, command, parameters):
        parameters = {} if command == "newSession" else dict(parameters or {})
        if command == "findChildElements":
            parameters["element"] = parameters["id"]
        if command == "switchToFrame" and parameters["id"]:
            parameters = {"element": parameters["id"][ELEMENT_KEY]}
        if command == "screenshot":
            parameters["full"] = False
        message = json.dumps([0, 1, f"WebDriver:{MARIONETTE_NAMES[command]}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise WebDriverException(f"{error['error']}: {error['message']}")
        return result if isinstance(result, dict) and "value" in result else {"value": result}


@contextlib.contextmanager
def firefox(folder):
    (folder / "user.js").write_text("".join(
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
        for name, value in FIREFOX_PREFERENCES.items()))
    command = ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", folder]
    port_file = folder / "MarionetteActivePort"
    with harness.started(command, env={"HOME": folder}, stdout=subprocess.DEVNULL,
                         stderr=subprocess.DEVNULL):
        port = harness.wait_until(lambda: port_file.exists() and port_file.read_text(), "Firefox",
                                  harness.TIMEOUT_SECONDS)
        with socket.create_connection(("127.0.0.1", int(port)), harness.TIMEOUT_SECONDS) as link:
            driver = webdriver.Remote(Marionette(link), options=webdriver.FirefoxOptions())
            driver._is_remote = False  # Or typing would first look for a file to upload.
            yield driver


@contextlib.contextmanager
def chromium(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", f"user-data-dir={folder}",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


BROWSERS = {"chromium": chromium, "firefox": firefox}
