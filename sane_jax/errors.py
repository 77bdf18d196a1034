"""Errors that a user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class SaneJaxError(Exception):
    """A problem with the user's input, files or machine."""


class SettingError(SaneJaxError, ValueError):
    """A bad setting. The message is the key followed by the problem."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        space = "" if self.problem.startswith("=") else " "
        return f"{self.key}{space}{self.problem}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the known ones."""
    names = sorted(known)
    lowered = {name.lower(): name for name in names}
    close = difflib.get_close_matches(word.lower(), lowered, n=1)
    return f"Did you mean {lowered[close[0]]}?" if close else f"Choose from: {', '.join(names)}."
