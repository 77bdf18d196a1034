"""One self-contained HTML page, whose figures and tables are also saved as files."""

import base64
import csv
import html
import io
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sane_jax.report.statistics import Estimate, Verdict
from sane_jax.storage.files import atomic_write, csv_cell, make_subfolder

PAGE_FILE = "report.html"
FILES_FOLDER = "report"
DOTS_PER_INCH = 150
LONGEST_OPEN_TABLE = 40  # rows; a longer table starts folded
NOT_APPLICABLE = "\N{EN DASH}"

Row = Mapping[str, Any]


class Page:
    """Built from top to bottom. All text is shown as it is, never read as markup.

    `save` writes report.html into the folder, and each named figure and table into report/.
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self._body: list[str] = []
        self._contents: list[str] = []
        self._files: dict[str, bytes] = {}

    def heading(self, text: str, level: int = 2) -> None:
        anchor = f"part-{len(self._body)}"
        self._body.append(f'<h{level} id="{anchor}">{html.escape(text)}</h{level}>')
        if level == 2:
            self._contents.append(f'<a href="#{anchor}">{html.escape(text)}</a>')

    def text(self, text: str) -> None:
        self._body.append(f"<p>{html.escape(text)}</p>")

    def code(self, text: str) -> None:
        self._body.append(f"<pre>{html.escape(text)}</pre>")

    def table(self, name: str, rows: Sequence[Row], caption: str = "") -> None:
        """Rows map a column's title to text, a number, an Estimate, a Verdict or None."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        wordy = {c for c in columns if any(isinstance(row.get(c), str) for row in rows)}

        def line(tag: str, cells: Mapping[str, str]) -> str:
            kinds = {column: "text" if column in wordy else "number" for column in columns}
            joined = "".join(f'<{tag} class="{kinds[c]}">{cells[c]}</{tag}>' for c in columns)
            return f"<tr>{joined}</tr>"

        head = line("th", {column: html.escape(column) for column in columns})
        body = "\n".join(line("td", {c: _cell(row.get(c, "")) for c in columns}) for row in rows)
        table = (
            f'<div class="scrolls"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
        )
        if len(rows) > LONGEST_OPEN_TABLE:
            table = f"<details><summary>Show {len(rows):,} rows</summary>{table}</details>"
        self._exhibit(table, caption, self._keep(name, "csv", _as_csv(rows, columns)))

    def figure(self, name: str, figure: Figure, caption: str = "") -> None:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
        self._image(name, "png", image.getvalue(), caption, round(figure.get_figwidth() * 100))

    def animation(self, name: str, gif: bytes, caption: str = "") -> None:
        self._image(name, "gif", gif, caption, width=int.from_bytes(gif[6:8], "little"))

    def move_to_top(self, position: int) -> None:
        """Put all that was added since `len(page)` was `position` first, as for a summary."""
        later = self._body[position:]
        links = sum(part.startswith("<h2") for part in later)
        self._body = later + self._body[:position]
        split = len(self._contents) - links
        self._contents = self._contents[split:] + self._contents[:split]

    def __len__(self) -> int:
        return len(self._body)

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        make_subfolder(folder / FILES_FOLDER)
        for name, contents in self._files.items():
            with atomic_write(folder / FILES_FOLDER / name, "wb") as file:
                file.write(contents)
        style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
        title, body = html.escape(self.title), "\n".join(self._body)
        with atomic_write(folder / PAGE_FILE) as file:
            file.write(
                '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
                '<meta name="viewport" content="width=device-width, initial-scale=1">'
                f"<title>{title}</title><style>{style}</style></head>\n<body><h1>{title}</h1>"
                f"<nav>{' '.join(self._contents)}</nav>\n{body}\n</body></html>\n"
            )
        return folder / PAGE_FILE

    def _image(self, name: str, kind: str, contents: bytes, caption: str, width: int) -> None:
        source = f"data:image/{kind};base64,{base64.b64encode(contents).decode()}"
        image = f'<img width="{width}" alt="{html.escape(caption or name)}" src="{source}">'
        self._exhibit(image, caption, self._keep(name, kind, contents))

    def _exhibit(self, markup: str, caption: str, file_name: str) -> None:
        where = f"<small>{FILES_FOLDER}/{file_name}</small>"
        label = f"<figcaption>{html.escape(caption)} {where}</figcaption>"
        self._body.append(f"<figure>{markup}{label}</figure>")

    def _keep(self, name: str, suffix: str, contents: bytes) -> str:
        stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:80]
        file_name = f"{stem}.{suffix}"
        if file_name in self._files:
            file_name = f"{stem}_{len(self._files)}.{suffix}"
        self._files[file_name] = contents
        return file_name


def show(value: Any) -> str:
    """A value as a page gives it.

    >>> show(1691.4), show(0.4761), show(float("nan")), show(Estimate(48.0, 41.25, 55.0))
    ('1,691', '0.476', '\N{EN DASH}', '48 (41.2 to 55)')
    """
    if isinstance(value, Estimate):
        interval = f" ({show(value.low)} to {show(value.high)})" if value.has_interval else ""
        return show(value.value) + interval
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        return NOT_APPLICABLE if value is None else str(value)
    number = float(value)
    if math.isnan(number):
        return NOT_APPLICABLE
    return f"{number:,.0f}" if 100 <= abs(number) < 1e15 else f"{number:.3g}"


def _cell(value: Any) -> str:
    if isinstance(value, Verdict):
        return f'<span class="verdict {value.name.lower()}">{value}</span>'
    if isinstance(value, Estimate) and value.has_interval:
        return f"{show(value.value)} <small>({show(value.low)} to {show(value.high)})</small>"
    return html.escape(show(value))


def _as_csv(rows: Sequence[Row], columns: Sequence[str]) -> bytes:
    """An Estimate takes three columns."""
    estimated = {c for c in columns if any(isinstance(row.get(c), Estimate) for row in rows)}

    def spread(column: str, value: Any) -> list[Any]:
        values = list(value) if isinstance(value, Estimate) else [value, None, None]
        return values if column in estimated else values[:1]

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    titles = {c: Estimate(c, f"{c}, low", f"{c}, high") for c in columns}  # type: ignore[arg-type]
    for row in (titles, *rows):
        writer.writerow(csv_cell(each) for c in columns for each in spread(c, row.get(c)))
    return text.getvalue().encode()
