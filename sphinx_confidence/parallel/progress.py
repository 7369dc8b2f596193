"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LINE_INTERVAL = 30  # seconds

Report = Callable[[int, str], None]  # takes the number done and a remark


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Report]:
    if not sys.stderr.isatty():
        yield _lines(description, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
    )
    # Rich prints redirected output above the bar, on standard error: right only if both go to the terminal.
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=total, remark="")
        yield lambda done, remark: bar.update(task, completed=done, remark=remark)


def _lines(description: str, total: int | None) -> Report:
    last = time.monotonic()

    def report(done: int, remark: str) -> None:
        nonlocal last
        if time.monotonic() - last >= LINE_INTERVAL:
            last = time.monotonic()
            print(f"{description}: {done}{f'/{total}' if total else ''} {remark}".rstrip(), file=sys.stderr, flush=True)

    return report
