"""Notes and progress, on standard error."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

lazy from rich import console, progress

from dmspark.report.terminal import escape_control_characters

logger = logging.getLogger("dmspark")

#: Seconds that a job runs before its progress appears.
TERMINAL_DELAY_SECONDS = 1.0
LOG_FILE_DELAY_SECONDS = 10.0


class NoteHandler(logging.Handler):
    """Prints each warning as a note."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"note: {escape_control_characters(record.getMessage())}", file=sys.stderr)


class ProgressHandler(logging.Handler):
    """Shows the current step of a long job: beside a spinner on a terminal, else as a line."""

    def __init__(self) -> None:
        super().__init__()
        self._current_step = "starting"
        self._is_visible = False
        self._spinner: progress.Progress | None = None
        delay = TERMINAL_DELAY_SECONDS if sys.stderr.isatty() else LOG_FILE_DELAY_SECONDS
        self._timer = threading.Timer(delay, self._start_display)
        self._timer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            self._current_step = escape_control_characters(record.getMessage())
            self._render_step()

    def close(self) -> None:
        self._timer.cancel()
        self._timer.join()
        if self._spinner:
            self._spinner.stop()
        super().close()

    def _start_display(self) -> None:
        if sys.stderr.isatty():
            spinner = progress.Progress(
                progress.SpinnerColumn(),
                progress.TextColumn("{task.description}", markup=False),
                progress.TimeElapsedColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            spinner.add_task(self._current_step, total=None)
            spinner.start()
            self._spinner = spinner
        self._is_visible = True
        self._render_step()

    def _render_step(self) -> None:
        if self._spinner:
            self._spinner.update(self._spinner.task_ids[0], description=self._current_step)
        elif self._is_visible:
            print(f"{self._current_step} …", file=sys.stderr)


def escape_lines(text: str) -> str:
    """Escape every control character in `text` except the line feeds."""
    return "\n".join(map(escape_control_characters, text.split("\n")))


def print_message(text: str) -> None:
    """Print `text`, which may contain users' values, on standard error."""
    print(escape_lines(text), file=sys.stderr)


def print_notes() -> AbstractContextManager[None]:
    """Print notes while the block runs."""
    return _attach_handler(NoteHandler(logging.WARNING), logging.WARNING)


def show_progress() -> AbstractContextManager[None]:
    """Show progress if the block runs for long."""
    return _attach_handler(ProgressHandler(), logging.INFO)


@contextmanager
def _attach_handler(handler: logging.Handler, level: int) -> Iterator[None]:
    previous_level = logger.level
    logger.setLevel(level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        handler.close()
