"""How far a study is, and how that is shown."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import rich.progress

from jaxnet.core.console import inform, messages

_SECONDS_PER_LINE = 10  # in a log


class Progress(NamedTuple):
    """How far a study is, as `run_study` tells a `progress` function."""

    done: int  # with those that failed, and those stored earlier
    total: int
    failed: int
    seconds_left: float
    all_timed: bool  # whether every method has run, so that the time left counts it

    def __str__(self) -> str:
        text = f"{self.done:,} of {self.total:,} trials"
        if self.failed:
            text += f", {self.failed:,} failed"
        if self.done == self.total:
            return text
        if not self.all_timed and self.seconds_left < 1:
            return f"{text}, compiling"
        left = timedelta(seconds=round(self.seconds_left))
        return f"{text}, {'about' if self.all_timed else 'over'} {left} left"


Report = Callable[[Progress], None]


@contextmanager
def reporter(progress: bool | Report) -> Iterator[Report]:
    """A bar on a terminal or in a notebook, and otherwise a line now and then."""
    if callable(progress):
        yield progress
    elif not progress:
        yield lambda _: None
    elif messages.is_terminal or messages.is_jupyter:
        columns = rich.progress.SpinnerColumn(), rich.progress.BarColumn(), "{task.description}"
        with rich.progress.Progress(*columns, console=messages, refresh_per_second=4) as bar:
            task = bar.add_task("")
            yield lambda p: bar.update(task, description=str(p), completed=p.done, total=p.total)
    else:
        due = 0.0

        def log(state: Progress) -> None:
            nonlocal due
            if time.monotonic() >= due or state.done == state.total:
                inform(str(state))
                due = time.monotonic() + _SECONDS_PER_LINE

        yield log
