"""The `terret` command on a real pseudo-terminal, with an emulator to read its screen."""

import time

import pexpect
import pyte

from terret.cli.asking import QUIET_SECONDS
from tests.support.stack import TERRET

ESCAPE = "\x1b"
CTRL_C, CTRL_D, CTRL_O, UP, DOWN, SHIFT_TAB = "\x03", "\x04", "\x0f", "\x1b[A", "\x1b[B", "\x1b[Z"


class Terminal:
    def __init__(self, stack, folder, *arguments, program=TERRET, columns=100, rows=30, env=None):
        self._screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.ByteStream(self._screen)
        self.raw = b""
        environment = stack.env | {"TERM": "xterm-256color", "TERRET_DEBUG": "1", "NO_COLOR": ""} | (env or {})
        self.child = pexpect.spawn(program, list(arguments), cwd=folder, env=environment, dimensions=(rows, columns))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    @property
    def text(self):
        """The scrollback and the screen."""
        columns = range(self._screen.columns)
        above = ["".join(line[column].data for column in columns).rstrip() for line in self._screen.history.top]
        return "\n".join([*above, self.screen])

    def read(self, seconds):
        """Gives False once the program has ended."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            try:
                data = self.child.read_nonblocking(1 << 16, left)
            except pexpect.TIMEOUT:
                break
            except pexpect.EOF:
                return False
            self.raw += data
            self._stream.feed(data)
        return True

    def until(self, condition, what="the condition"):
        deadline = time.monotonic() + 40
        while not condition():
            alive = self.read(0.05)
            assert condition() or (alive and time.monotonic() < deadline), f"No sign of {what} in:\n{self.text}"

    def see(self, text):
        self.until(lambda: text in self.text, repr(text))

    def lose(self, text):
        self.until(lambda: text not in self.screen, f"an end to {text!r}")

    def press(self, keys):
        self.child.send(keys)

    def say(self, message):
        self.press(message + "\r")

    def question(self, title):
        """Waits until it has the keyboard, which makes its title bold."""

        def ready():
            rows = enumerate(self._screen.display)
            return any(title in text and self._screen.buffer[row][0].bold for row, text in rows)

        self.until(ready, f"the question {title!r}")

    def choose(self, title, key):
        self.question(title)
        self.say(key)
        self.lose(title)

    def pause(self):
        """Long enough for any question to take the keyboard, if it is going to."""
        self.read(QUIET_SECONDS + 0.4)

    def idle(self, after):
        self.see(after)
        self.lose("ctrl-c to")

    def exit_status(self):
        self.until(lambda: not self.read(0.05), "the program's end")
        self.child.close()
        return self.child.exitstatus
