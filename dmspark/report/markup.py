"""Self-contained HTML reports. Every function escapes the text that it receives."""

import base64
import hashlib
import html
import io
from collections.abc import Iterable
from importlib import resources
from typing import Any

from dmspark.report.terminal import (
    DisplayColumns,
    escape_control_characters,
    format_column,
    is_numeric,
)

ASSETS = resources.files(__package__)


class Html(str):
    """Markup that is already escaped."""


def render_element(name: str, *children: Any, **attributes: Any) -> Html:
    """Render an element, escaping every child that is not `Html`.

    The attribute `class_` is rendered as `class`, and `data_x` as `data-x`. None omits one.
    """
    attribute_text = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    content = "".join(
        child if isinstance(child, Html) else html.escape(escape_control_characters(str(child)))
        for child in children
    )
    return Html(f"<{name}{attribute_text}>{content}</{name}>")


def render_table(columns: DisplayColumns, total_row_count: int) -> Html:
    """Render the first rows of a table, which the report's script makes searchable and sortable."""
    headers, rendered_columns = [], []
    for name, values in columns.items():
        css_class = "number" if is_numeric(values) else None
        headers.append(render_element("th", name, class_=css_class))
        rendered_columns.append(
            [
                render_element("td", text, class_=css_class, data_value=css_class and value)
                for text, value in zip(format_column(values), values, strict=True)
            ]
        )
    rows = [render_element("tr", *row) for row in zip(*rendered_columns, strict=True)]
    caption = f"{total_row_count:,} rows."
    if total_row_count > len(rows):
        caption = f"The top {len(rows):,} of {caption}"
    table = render_element(
        "table",
        render_element("thead", render_element("tr", *headers)),
        render_element("tbody", *rows),
    )
    caption_element = render_element("p", caption, class_="caption")
    return render_element("section", caption_element, table, class_="rows")


def render_figure(figure: Any, caption: str) -> Html:
    """Render a Matplotlib figure as an `img` element, in which no script can run."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", bbox_inches="tight", dpi=150)
    data_uri = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    image = Html(render_element("img", src=data_uri, alt=caption).removesuffix("</img>"))
    return render_element("figure", image, render_element("figcaption", caption))


def render_document(title: str, notes: Iterable[str], sections: Iterable[Html]) -> str:
    """Render a document whose security policy blocks all requests and all other scripts."""
    script, style = (ASSETS.joinpath(name).read_text("utf-8") for name in ("page.js", "page.css"))
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    policy += f"; script-src 'sha256-{script_hash}'"
    head = render_element(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        render_element("title", title),
        render_element("style", Html(style)),
    )
    body = render_element(
        "body",
        render_element("h1", title),
        *(render_element("p", note, class_="note") for note in notes),
        *sections,
        render_element("script", Html(script)),
    )
    return "<!doctype html>\n" + render_element("html", head, body, lang="en")
