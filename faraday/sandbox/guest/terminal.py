"""Turns a command's output into the lines that a terminal would show, so a progress bar is one line."""

import codecs
import re

# A carriage return, a backspace, or an escape sequence that moves the cursor, erases or sets a colour.
_CONTROL = re.compile(r"(\r|\x08|\x1b\[[0-9;?]{0,30}[A-Za-z])")
_UNFINISHED = re.compile(r"\x1b(\[[0-9;?]{0,30})?\Z")
_ROWS = 50  # that the cursor can go back to
_COLUMNS = 10_000  # A longer line can't be redrawn, which bounds the memory and the time of a redraw.


class Terminal:
    """The last rows of a stream, which the stream may still redraw."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unfinished = ""
        self._rows = [""]
        self._row = self._column = 0

    def feed(self, chunk: bytes) -> bytes:
        """Returns the text that has scrolled out of reach."""
        text, self._unfinished = self._unfinished + self._decoder.decode(chunk), ""
        if unfinished := _UNFINISHED.search(text[-40:]):
            text, self._unfinished = text.removesuffix(unfinished[0]), unfinished[0]
        scrolled = []
        for n, piece in enumerate(_CONTROL.split(text)):
            if n % 2:
                self._control(piece)
            elif piece:
                self._print(piece)
                scrolled.append(self._scroll())
        return _encoded("".join(scrolled))

    def screen(self) -> bytes:
        return _encoded("\n".join(self._rows)) + self._decoder.getstate()[0]

    def _print(self, text: str) -> None:
        lines = text.split("\n")
        self._write(lines.pop(0))
        while lines and self._row < len(self._rows) - 1:
            self._row, self._column = self._row + 1, 0
            self._write(lines.pop(0))
        if lines:
            self._rows += lines
            self._row, self._column = len(self._rows) - 1, len(lines[-1])

    def _write(self, text: str) -> None:
        if text:
            row, start = self._rows[self._row], self._column
            self._column += len(text)
            self._rows[self._row] = row[:start].ljust(start) + text + row[self._column :].rstrip(" ")

    def _scroll(self) -> str:
        if self._column > _COLUMNS:
            everything = "\n".join(self._rows)
            self._rows, self._row, self._column = [""], 0, 0
            return everything
        if (excess := len(self._rows) - _ROWS) <= 0:
            return ""
        scrolled = "\n".join(self._rows[:excess]) + "\n"
        del self._rows[:excess]
        self._row -= excess
        return scrolled

    def _control(self, code: str) -> None:
        action, number = code[-1], int(code[2:-1]) if code[2:-1].isdigit() else 0
        steps, row = max(number, 1), self._rows[self._row]
        if action in "\rEF":
            self._column = 0
        if action in "AF":
            self._row = max(self._row - steps, 0)
        elif action in "BE":
            self._row = min(self._row + steps, len(self._rows) - 1)
        elif action in "\bD":
            self._column = max(self._column - steps, 0)
        elif action in "CG":
            self._column = min(self._column + steps if action == "C" else steps - 1, _COLUMNS)
        elif action == "K":
            before, after = row[: self._column], row[self._column + 1 :]
            self._rows[self._row] = {0: before, 1: " " * (self._column + 1) + after}.get(number, "")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
