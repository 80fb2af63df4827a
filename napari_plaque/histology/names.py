"""Look at each cluster's typical patches, and name, recolour, merge or reject it."""

import html
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import QSize
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import (
    QColorDialog,
    QComboBox,
    QFileDialog,
    QGridLayout,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_plaque.column import open_report
from napari_plaque.histology.panel import Panel
from napari_plaque.histology.runs import show_slide
from napari_plaque.layers import fly_to
from napari_plaque.views import Table, Text
from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.tables import shown

_THUMBNAIL, _ACROSS = 90, 4


class Card(QWidget):
    """One cluster. `edit` receives what the user changes, as keywords of `ClusterModel.edit`."""

    def __init__(self, number: int, found: Any, edit: Callable[..., None], visit: Callable[[Any], None]) -> None:
        super().__init__()
        from plaque_core.histology.gallery import tile

        self.number, self._edit, self._colour = number, edit, ""
        self.colour, self.name, self.fate = QPushButton(), QLineEdit(), QComboBox()
        self.colour.setFixedWidth(34)
        self.colour.setToolTip("Change the colour")
        self.colour.clicked.connect(self._ask_for_colour)
        self.name.editingFinished.connect(lambda: edit(name=self.name.text().strip() or f"Cluster {number}"))
        self.fate.addItem("keep", {"merge_into": None, "rejected": False})
        self.fate.addItem("reject", {"merge_into": None, "rejected": True})
        for other in found.model.clusters.keys() - {number}:
            self.fate.addItem(f"merge into {other}", {"merge_into": other, "rejected": False})
        self.fate.activated.connect(lambda: edit(**self.fate.currentData()))
        column, row, grid = QVBoxLayout(self), QHBoxLayout(), QGridLayout()
        column.setContentsMargins(0, 6, 0, 6)
        for widget in (Text(str(number)), self.colour, self.name, self.fate):
            row.addWidget(widget)
        column.addLayout(row)
        column.addLayout(grid)
        grid.setSpacing(2)
        grid.setColumnStretch(_ACROSS, 1)
        self.patches: list[QPushButton] = []
        for index, patch in enumerate(found.typical):
            if patch.cluster == number:
                grid.addWidget(button := _thumbnail(tile(found.gallery, index)), *divmod(len(self.patches), _ACROSS))
                button.setToolTip(f"<p>{html.escape(patch.slide)}: click to go there</p>")
                button.clicked.connect(lambda *_, patch=patch: visit(patch))
                self.patches.append(button)

    def show_cluster(self, cluster: Any) -> None:
        self._colour = cluster.colour
        self.colour.setStyleSheet(f"background: {cluster.colour}")
        if not self.name.hasFocus():
            self.name.setText(cluster.name)
        fate = {"merge_into": cluster.merge_into, "rejected": cluster.rejected}
        self.fate.setCurrentIndex([self.fate.itemData(i) for i in range(self.fate.count())].index(fate))

    def _ask_for_colour(self) -> None:
        if (colour := QColorDialog.getColor(QColor(self._colour), self)).isValid():
            self._edit(colour=colour.name().upper())


def _thumbnail(image: Any) -> QPushButton:
    button, pixels = QPushButton(), image.tobytes()
    button.setIcon(
        QIcon(
            QPixmap.fromImage(QImage(pixels, image.width, image.height, 3 * image.width, QImage.Format.Format_RGB888))
        )
    )
    button.setIconSize(QSize(_THUMBNAIL, _THUMBNAIL))
    button.setStyleSheet("padding: 1px")
    return button


def _advice(found: Any) -> str:
    if not (found and found.run):
        return "4 Save keeps the names with the model." if found else "Find clusters first."
    return "These changes are in no table until you write them into the run." * found.unwritten


class NamesWidget(Panel):
    store_button: QPushButton
    validate_button: QPushButton
    compare_button: QPushButton
    adopt_button: QPushButton

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(
            napari_viewer,
            "Typical patches of each cluster; click one to go to it. A rejected cluster counts in no area.",
        )
        self.summary = self.add(Text())
        self.add_buttons(
            store_button=("Write names into the run", self.store),
            validate_button=("Validate the run…", self._ask_for_folder),
        )
        self.add_buttons(
            compare_button=("Compare with outlines…", self._ask_for_outlines),
            adopt_button=("Use suggested names", self.adopt),
        )
        self.add(self.runner)
        self.scores, self.confusion, self.suggestions = self.add(Text()), self.add(Table()), self.add(Table())
        self._validation: tuple[Any, Any] = None, None  # the clusters that were scored, and their scores
        self._cards = QVBoxLayout(self.add(QWidget()))
        self._cards.setContentsMargins(0, 0, 0, 0)
        self.cards: dict[int, Card] = {}
        self._gallery: Any = None
        self._model: Any = None
        self.finish()

    @property
    def _found(self) -> Any:
        return self.session.steps.clustered if self.session.steps else None

    def edit(self, number: int, **changes: Any) -> None:
        if self._model is None:
            return
        try:
            model = self._model.edit(number, **changes)  # from the last edit, which may not be on screen yet
        except PlaqueError as error:
            show_error(str(error))
            self.refresh()
            return
        if model != self._model:
            self._model = model
            self._show(model)

    def store(self) -> None:
        """Rewrite the tables and report of the run that this slide came from."""
        model, folder = self._model, self._found.run

        def step(steps: Any, settings: Any, workers: Any) -> Any:
            histology.rename(folder, model, workers)
            return steps.with_decisions(model, written=True)

        done = partial(show_info, f"Rewrote the maps, tables and report in {folder}.")
        self.session.run(self.runner, step, "clusters", then=done, edits=False)

    def compare(self, path: Path) -> None:
        """Score this slide's clusters against a file of classified outlines."""

        def step(steps: Any, *_: Any) -> Any:
            from plaque_core.outlines import read_outlines

            outlines = read_outlines(path, steps.measured.facts.geojson_origin)
            self._validation = (
                steps.clustered.clusters,
                histology.compare(steps.measured, steps.clustered.model, outlines),
            )
            return steps

        self.session.run(self.runner, step, edits=False)

    def validate(self, outlines: Path) -> None:
        """Score the whole run, as it is stored, against a folder of outlines named after its slides."""
        run = self._found.run
        self.runner.start(
            lambda workers: histology.validate(run, outlines, workers=workers), lambda done: open_report(done.folder)
        )

    def adopt(self) -> None:
        self._model = self._validation[1].named(self._model)
        self._show(self._model)

    def visit(self, patch: Any) -> None:
        steps = self.session.steps
        assert steps is not None

        def arrive() -> None:
            fly_to(self.viewer, self.session.image, (patch.y, patch.x), patch.side)
            self._frame(patch)

        if patch.slide == steps.name:
            arrive()
        else:
            show_slide(self.session, self.runner, self._found.run, patch.slide, arrive)

    def refresh(self) -> None:
        found = self._found
        self._model = found.model if found else None
        self._show_validation(found)
        for button in (self.store_button, self.validate_button):
            button.setVisible(bool(found and found.run))
        self.summary.setText(_advice(found))
        self.summary.setVisible(bool(self.summary.text()))
        if (found.gallery if found else None) is not self._gallery:
            self._gallery = found.gallery if found else None
            while self.cards:
                self.cards.popitem()[1].deleteLater()
            for number in found.model.clusters if found else ():
                self.cards[number] = self.add(Card(number, found, partial(self.edit, number), self.visit), self._cards)
        for number, card in self.cards.items():
            card.show_cluster(found.model.clusters[number])

    def _show_validation(self, found: Any) -> None:
        clusters, scored = self._validation
        current = found is not None and np.array_equal(found.clusters, clusters)
        self.compare_button.setEnabled(found is not None)
        for widget in (self.adopt_button, self.scores, self.confusion, self.suggestions):
            widget.setVisible(current)
        if current:
            overall, table = scored.scores.iloc[0], scored.confusion
            self.scores.setText(
                f"ARI {shown(overall.ari)}, NMI {shown(overall.nmi)}, over {overall.patches:,} patches."
            )
            rows = [(*row, dice) for row, dice in zip(table.itertuples(), scored.classes.dice, strict=True)]
            self.confusion.fill(["Class", *map(str, table.columns), "Dice"], rows)
            self.suggestions.fill(["Cluster", "Suggested name", "Patches", "%"], scored.names.itertuples(index=False))

    def _ask_for_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Choose the folder of classified outlines, a file a slide"):
            self.validate(Path(path))

    def _ask_for_outlines(self) -> None:
        kinds = "Outlines (*.geojson *.json *.xml)"
        if path := QFileDialog.getOpenFileName(self, "Choose this slide's classified outlines", filter=kinds)[0]:
            self.compare(Path(path))

    def _frame(self, patch: Any) -> None:
        """Put a frame round the patch, in place of the overlay that would hide its stain."""
        corners = np.add([(0, 0), (patch.side, patch.side)], (patch.y, patch.x)) - 0.5
        if (layer := self.session.layer("frame")) is None:
            layer = self.session.add_shapes("frame", face_color="transparent")
        layer.data = []
        layer.add_rectangles(corners, edge_color="#F0E442", edge_width=patch.side / 30, face_color="transparent")
        self.session.display("frame")

    def _show(self, model: Any) -> None:
        self.session.run(self.runner, lambda steps, *_: steps.with_decisions(model), edits=False)
