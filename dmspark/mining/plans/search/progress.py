"""Progress messages of a long search."""

import time
from datetime import timedelta

from dmspark.results.stats import log

#: Messages are at least this many seconds apart, and at least this fraction of the elapsed time.
MIN_INTERVAL_SECONDS, MIN_INTERVAL_FRACTION = 2.0, 0.02


class SearchProgress:
    """Logs the fraction of the estimated work that is done, and the time that remains."""

    def __init__(self, family_name: str) -> None:
        self._family_name = family_name
        self._start_time = self._message_time = time.monotonic()

    def is_due(self) -> bool:
        """Return whether the previous message is old enough for another."""
        now = time.monotonic()
        interval = max(MIN_INTERVAL_SECONDS, MIN_INTERVAL_FRACTION * (now - self._start_time))
        return now - self._message_time >= interval

    def log_progress(
        self,
        pattern_count: int,
        completed_steps: int,
        remaining_steps: float,
        restored_steps: int = 0,
    ) -> None:
        """Log one message. Of `completed_steps`, `restored_steps` came from a checkpoint."""
        self._message_time = time.monotonic()
        fraction = completed_steps / max(completed_steps + remaining_steps, 1)
        message = f"searching: about {min(fraction, 0.99):.0%} done, "
        message += f"{pattern_count:,} {self._family_name} so far"
        if timed_steps := completed_steps - restored_steps:
            seconds = (self._message_time - self._start_time) * remaining_steps / timed_steps
            message += f", {_format_duration(seconds)} remaining"
        log.info(message)


def _format_duration(seconds: float) -> str:
    if seconds > timedelta(days=365).total_seconds():
        return "over a year"
    return str(timedelta(seconds=round(seconds)))
