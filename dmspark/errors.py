"""The public exceptions. A message names the value, its location and the option that fixes it."""


class DmsparkError(Exception):
    """A job failed. A command prints the message and exits with `exit_code`."""

    exit_code = 1


class EngineError(DmsparkError):
    """The engine could not start, or failed while it ran."""


class InputError(DmsparkError, ValueError):
    """The data or an option is invalid."""

    exit_code = 2


class LimitError(DmsparkError):
    """The job exceeded a limit such as `max_patterns`."""

    exit_code = 3
