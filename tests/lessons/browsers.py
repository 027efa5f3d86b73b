"""Chromium and Firefox behind the few commands that the checks of layout need."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

PHONE, SIDEWAYS, DESKTOP = (360, 640), (740, 360), (1280, 720)
CHECKS = Path(__file__).with_name("layout.js").read_text("utf-8")


class Window:
    def check(self, name, argument=None):
        """Call a function of layout.js, once the page is drawn and still."""
        call = f"{name}({json.dumps(argument)})"
        return self.run(f"(async () => {{ {CHECKS}; await settled(); return {call}; }})()")


class Chromium(Window):
    def __init__(self, page):
        self.page, self.run = page, page.evaluate

    def visit(self, path):
        self.page.goto(path.as_uri())

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def press_tab(self):
        self.page.keyboard.press("Tab")


class Firefox(Window):
    """Speaks Marionette, which is built into Firefox. Playwright cannot drive Debian's build."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.send("NewSession", timeouts={"script": 600_000})

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)).isdigit():
            length += byte
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error
        return result

    def run(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}")["value"]

    def visit(self, path):
        self.send("Navigate", url=path.as_uri())

    def resize(self, width, height):
        frame = self.run("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self.send("SetWindowRect", width=width + frame[0], height=height + frame[1])
        assert self.check("viewport") == [width, height]

    def press_tab(self):
        strokes = [{"type": kind, "value": "\ue004"} for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": strokes}])


@contextmanager
def firefox(program, profile):
    preferences = {
        "marionette.port": 0,  # Any free one.
        "toolkit.legacyUserProfileCustomizations.stylesheets": True,
    }
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    (profile / "chrome").mkdir()
    # Its window would not otherwise shrink to a phone's width.
    (profile / "chrome" / "userChrome.css").write_text(":root { min-width: 0 !important; }")
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, "no Firefox"
                time.sleep(0.1)
            address = "127.0.0.1", int(port.read_text())
            with socket.create_connection(address) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
