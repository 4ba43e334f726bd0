"""Debian's Chromium, driven over its debugging pipe, which opens no port."""

import base64
import contextlib
import itertools
import json
import os
import shlex
import shutil
import subprocess

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --remote-debugging-pipe"
)


class Browser:
    """One tab."""

    def __init__(self, process):
        self._process, self._ids, self._session = process, itertools.count(1), {}
        self._unread, self._events = b"", []
        tab = self.ask("Target.createTarget", url="about:blank")
        self._session = self.ask("Target.attachToTarget", **tab, flatten=True)
        self.ask("Page.enable")

    def ask(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self._read()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, width, height=800):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.ask("Emulation.setDeviceMetricsOverride", **screen)
        self._events.clear()
        self.ask("Page.navigate", url=path.as_uri())
        while "Page.loadEventFired" not in self._events:
            self._read()

    def run(self, script):
        reply = self.ask(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def print_to(self, path):
        path.write_bytes(base64.b64decode(self.ask("Page.printToPDF")["data"]))

    def _read(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium has stopped."
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        self._events.append(message.get("method"))
        return message


@contextlib.contextmanager
def started(profile):
    line = [shutil.which("chromium"), *shlex.split(_FLAGS), f"--user-data-dir={profile}"]
    if os.geteuid() == 0:
        line.append("--no-sandbox")  # Chromium does not start as root without it
    # It reads from descriptor 3 and writes to 4, and quits when they close.
    line = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *line]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
