"""Results go to stdout; remarks and progress go to stderr."""

import json
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from steepest.tables.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

NO_SUCCESS, BAD_INPUT = 1, 2
# A job that is over sooner needs no bar, nor the time that drawing one takes.
SECONDS_BEFORE_BAR = 0.5


def tell(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def print_json(content: Any) -> None:
    """Strict JSON, in which a number that is not finite is null."""
    plain = json.loads(json.dumps(content), parse_constant=lambda _: None)
    text = json.dumps(plain, indent=2, ensure_ascii=False)
    # JSON escapes only the first 32 control codes, and terminals obey these too.
    print(re.sub("[\x7f-\x9f]", lambda code: json.dumps(code[0])[1:-1], text))


class Bar:
    """Call it with the work done so far and, if known, the total."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.state: dict[str, Any] = {"completed": 0, "total": None}
        self.shown: Progress | None = None

    def __call__(self, done: int, total: int | None) -> None:
        self.state = {"completed": done, "total": total}
        if self.shown:
            self.shown.update(self.shown.task_ids[0], **self.state)

    def show(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        progress.add_task(self.label, **self.state)
        progress.start()
        self.shown = progress


@contextmanager
def progress_bar(label: str, wanted: bool = True) -> Iterator[Bar]:
    """A bar that appears on a terminal once the job has taken a while, and leaves no trace."""
    bar = Bar(label)
    timer = threading.Timer(SECONDS_BEFORE_BAR, bar.show if wanted and sys.stderr.isatty() else lambda: None)
    timer.start()
    try:
        yield bar
    finally:
        timer.cancel()
        timer.join()
        if bar.shown:
            bar.shown.stop()
