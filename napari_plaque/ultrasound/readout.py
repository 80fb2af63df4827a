"""The measures of the plaque on screen."""

from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from plaque_core.tables import shown

if TYPE_CHECKING:
    from plaque_core.ultrasound.plaque import Measurement

_SHOWN = {
    "gsm": ("GSM", "Grey-scale median"),
    "area_mm2": ("Area, mm²", "Area inside the outline"),
    "aucpdc": ("AUCPDC", "Area under the cumulative distribution, which is drawn below"),
    "thickness_mm": ("Thickness, mm", "Greatest distance between the luminal and the outer side"),
    "below_25_percent": ("Black, %", "Pixels below grey level 25"),
    "jba_mm2": ("JBA, mm²", "Juxtaluminal black area, shown in magenta"),
    "plaque_type": ("Type", "Geroulakos type"),
    "dwa_count": ("White areas", "Discrete white areas, in types 1 to 3"),
    "luminal_side": ("Luminal side", "Shown in cyan"),
    "diameter_reduction_percent": ("Narrowing, %", "Diameter reduction in this plane; needs a lumen outline"),
}


class Readout(QWidget):
    def __init__(self) -> None:
        super().__init__()
        grid, self.curve = QGridLayout(self), _Curve()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        self.titles, self.cells = ({name: QLabel() for name in _SHOWN} for _ in range(2))
        for index, (name, (_, meaning)) in enumerate(_SHOWN.items()):
            self.cells[name].setStyleSheet("font-weight: bold")
            self.cells[name].setFixedWidth(60)
            for column, label in enumerate((self.titles[name], self.cells[name])):
                label.setToolTip(meaning)
                grid.addWidget(label, index // 2, index % 2 * 2 + column)
        grid.addWidget(self.curve, len(_SHOWN), 0, 1, 4)
        self.show_measures(None)

    def show_measures(self, found: "Measurement | None") -> None:
        for name, (title, _) in _SHOWN.items():
            raw = found and not found.values["normalised"] and name in ("gsm", "aucpdc", "below_25_percent")
            self.titles[name].setText(f"Raw {title}" if raw else title)
            value = found.values[name] if found else None
            text = f"{value:g}" if found and name == "gsm" else shown(value)
            self.cells[name].setText(f"{value:.3f}" if isinstance(value, float) and 0 < abs(value) < 0.1 else text)
        self.curve.shares = list(found.curve) if found else []
        self.curve.update()


class _Curve(QWidget):
    """The cumulative distribution. matplotlib would take longer than the whole measurement."""

    def __init__(self) -> None:
        super().__init__()
        self.shares: list[float] = []
        self.setFixedHeight(78)

    def paintEvent(self, event: Any) -> None:
        painter, ink = QPainter(self), self.palette().windowText().color()
        width, height = self.width() - 1, self.height() - 18
        painter.setPen(ink)
        caption = QRectF(0, height, width, 18)
        painter.drawText(caption, Qt.AlignmentFlag.AlignLeft, "0")
        painter.drawText(caption, Qt.AlignmentFlag.AlignHCenter, "Share of pixels up to each grey level")
        painter.drawText(caption, Qt.AlignmentFlag.AlignRight, "255")
        painter.setPen(QColor("gray"))
        painter.drawRect(0, 0, width, height)
        points = [QPointF(width * level / 255, height * (1 - share)) for level, share in enumerate(self.shares)]
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(Qt.PenStyle.NoPen))
        painter.setBrush(QColor(86, 180, 233, 150))
        painter.drawPolygon(QPolygonF([QPointF(0, height), *points, QPointF(width, height)]))
