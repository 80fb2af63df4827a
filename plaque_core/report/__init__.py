"""Text, tables and figures as one self-contained HTML file."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from plaque_core import __version__
from plaque_core.tables import shown


@dataclass(frozen=True)
class Picture:
    """An image that is already compressed, so that hundreds take little memory."""

    uri: str
    size: tuple[int, int]
    caption: str

    @classmethod
    def of(cls, source: Figure | Image.Image, caption: str) -> "Picture":
        """Charts become PNG and photographs JPEG."""
        buffer = io.BytesIO()
        if isinstance(source, Figure):
            pixels, size = FigureCanvasAgg(source).print_to_buffer()
            kind, image = "png", Image.frombuffer("RGBA", size, pixels).convert("RGB")
        else:
            kind, image = "jpeg", source
        image.save(buffer, kind, quality=85, subsampling=0 if max(image.size) > 500 else 2, compress_level=3)
        return cls(_uri(kind, buffer), image.size, caption)

    @classmethod
    def vector(cls, chart: Figure, caption: str) -> "Picture":
        """A chart for a paper: saved from the browser, it is an SVG file."""
        buffer = io.BytesIO()
        with rc_context({"svg.hashsalt": "plaque"}):  # or its ids would differ from run to run
            chart.savefig(buffer, format="svg", metadata={"Date": None})
        return cls(_uri("svg+xml", buffer), (round(chart.bbox.width), round(chart.bbox.height)), caption)


def _uri(kind: str, buffer: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@dataclass(frozen=True)
class Swatch:
    """A table cell with a patch of colour before its text."""

    text: str
    colour: str


@dataclass(frozen=True)
class Bar:
    """A table cell that stacks (label, colour, percent) parts."""

    parts: Sequence[tuple[str, str, float]]


class Page:
    """Add blocks in reading order, then `write`. All text is escaped."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self._blocks.append(("text", text))

    def warnings(self, texts: Sequence[str]) -> None:
        if texts:
            self._blocks.append(("warnings", texts))

    def pictures(self, pictures: Sequence[Picture], *, small: bool = False) -> None:
        """Side by side, or as a contact sheet if `small`."""
        self._blocks.append(("sheet" if small else "pictures", pictures))

    def table(self, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
        self._blocks.append(("table", (list(header), [list(row) for row in rows])))

    def write(self, path: Path) -> None:
        templates = Environment(loader=PackageLoader(__name__, "."), autoescape=True, trim_blocks=True)
        templates.filters["shown"] = shown
        html = templates.get_template("page.html").render(title=self._title, blocks=self._blocks, version=__version__)
        path.write_text(html, "utf-8", errors="backslashreplace")
