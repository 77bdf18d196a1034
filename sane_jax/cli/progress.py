"""Showing that long work is going on: a live line on a terminal, and plain lines when piped."""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from sane_jax.training.progress import Progress

SECONDS_PER_PLAIN_LINE = 5


@contextlib.contextmanager
def status_line(first: str) -> Iterator[Callable[[str], None]]:
    """Yields a function that replaces the text shown."""
    if jax.process_index() != 0:
        yield lambda text: None
        return
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(first)) as status:
            yield lambda text: status.update(Text(text))
        return

    began, latest, over = time.monotonic(), deque([first], maxlen=1), threading.Event()

    def print_now_and_then() -> None:  # in a thread, since compiling reports nothing
        while not over.wait(SECONDS_PER_PLAIN_LINE):
            print(f"[{time.monotonic() - began:.0f} s] {latest[0]}", file=sys.stderr, flush=True)

    threading.Thread(target=print_now_and_then, daemon=True).start()
    try:
        yield latest.append
    finally:
        over.set()


def describe_progress(progresses: Sequence[Progress]) -> str:
    runs = sum(len(each.finished) for each in progresses)
    finished = sum(int(each.finished.sum()) for each in progresses)
    episodes = sum(int(each.figures.episodes.sum(dtype="int64")) for each in progresses)
    text = f"{finished:,} of {runs:,} runs finished, {episodes:,} episodes"
    # Under goal=robust the best training score is mostly luck.
    validated = [each.figures.champion_score[each.figures.validated] for each in progresses]
    if any(map(len, validated)):
        return f"{text}, validation score {np.concatenate(validated).mean():,.6g}"
    begun = [each.figures.best_fitness[each.begun] for each in progresses if each.begun.any()]
    best = max((float(fitness.max()) for fitness in begun), default=float("-inf"))
    return f"{text}, best fitness {best:,.6g}" if best > float("-inf") else text
