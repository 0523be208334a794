"""Debian's own Firefox, driven through Marionette. Playwright needs a build of its own."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.pacs import eventually


@contextmanager
def started(folder):
    if not (path := shutil.which("firefox-esr")):
        pytest.skip("needs firefox-esr")
    log = os.fspath(folder / "gecko.log")
    driver = Marionette(bin=path, port=0, headless=True, workspace=os.fspath(folder), gecko_log=log)
    try:
        driver.start_session()
        driver.timeout.implicit = 20
        driver.set_window_rect(width=1440, height=900)
        yield Firefox(driver)
    finally:
        driver.cleanup()


class Firefox:
    """Real clicks, keys and drags on the elements that CSS selectors name."""

    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def expect(self, selector, pattern):
        read = "return document.querySelector(arguments[0])?.textContent ?? ''"
        eventually(lambda: re.search(pattern, self.driver.execute_script(read, [selector])))

    def press(self, *names):
        """Each is a character or a name such as ARROW_DOWN."""
        keyboard = self.driver.actions.sequence("key", "keyboard")
        keyboard.send_keys([getattr(Keys, name, name) for name in names]).perform()

    def drag(self, selector, start, end):
        """The points are in fractions of the element."""
        box = self.find(selector).rect
        first, last = (
            (round(box["x"] + x * box["width"]), round(box["y"] + y * box["height"]))
            for x, y in (start, end)
        )
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(*first).pointer_down().pointer_move(*last).pointer_up().perform()
