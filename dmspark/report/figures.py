"""Colors, axes and labels shared by the Matplotlib figures."""

import textwrap
from typing import Any

lazy from matplotlib.figure import Figure

from dmspark.report.terminal import escape_control_characters

TEXT_COLOR, ACCENT_COLOR, FILL_COLOR = "#1d2733", "#2a6fb0", "#e4eef7"
TITLE_CHARACTERS_PER_INCH = 13


def create_axes(width: float, height: float) -> Any:
    """Create axes on a figure of this size in inches, which needs no display and no closing."""
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def format_figure_label(label: Any, max_length: int = 40) -> str:
    """Shorten a label to `max_length` characters, and escape Matplotlib's math delimiters."""
    text = escape_control_characters(str(label))
    return (text if len(text) <= max_length else text[: max_length - 1] + "…").replace("$", r"\$")


def set_figure_title(figure: Any, title: str) -> None:
    """Add a title above a figure, wrapped to its width and never parsed as math."""
    line_width = int(TITLE_CHARACTERS_PER_INCH * figure.get_figwidth())
    lines = textwrap.wrap(escape_control_characters(title), line_width, break_long_words=False)
    figure.suptitle("\n".join(lines), fontsize=9, color=TEXT_COLOR, parse_math=False)
