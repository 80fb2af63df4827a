"""Step 3: clusters, and how well they stand."""

from pathlib import Path
from typing import Any

from napari import Viewer
from napari.utils.notifications import show_info
from qtpy.QtWidgets import QFileDialog, QTabWidget, QVBoxLayout, QWidget

from napari_plaque.histology.panel import Panel
from napari_plaque.launch import open_widget
from napari_plaque.views import Plot, Table, Text
from plaque_core import histology
from plaque_core.histology.settings import MAX_K
from plaque_core.tables import shown


class ClustersWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Group patches of like texture.")
        self.add_settings(
            ["method", "k"], ["smoothing", "max_k", "logarithm", "standardise", "even_stain", "restarts", "seed"]
        )
        self.add_buttons(
            run_button=("Find clusters", self.run),
            model_button=("Apply saved model…", self._ask_for_model),
            names_button=("Name…", lambda: open_widget(self.viewer, "Name clusters")),
        )
        self.add(self.runner)
        self.hover = self.add(Text())
        self.tabs = self.add(QTabWidget())
        self.scores, self.curves = self._page("Choose k", Text(), Plot(self.viewer))
        self.areas, self.distributions = self._page("Clusters", Table(), Plot(self.viewer))
        self.agreement, self.contingency = self._page("Methods", Text(), Table())
        self.sizes, self.sizes_plot = Table(), Plot(self.viewer)
        self._page("Patch size")
        page = self.tabs.widget(3).layout()
        self.add_settings(["sizes"], to=page)
        self.add_buttons(page, sweep_button=("Compare patch sizes", self.sweep))
        for widget in (self.sizes, self.sizes_plot):
            self.add(widget, page)
        for index in range(self.tabs.count()):
            self.tabs.widget(index).layout().addStretch(1)
        self.curves.clicked.connect(self._choose_k)
        self.viewer.cursor.events.position.connect(self._hovered)
        self.viewer.tooltip.visible = True
        self.finish("4 Save")

    def run(self) -> None:
        self.session.run(self.runner, lambda steps, *rest: steps.with_clusters(*rest), "clusters")

    def apply(self, path: Path) -> None:
        def step(steps: Any, *rest: Any) -> Any:
            return steps.with_model(histology.load_model(path), *rest)

        # Choosing the image again puts the model's settings into the forms.
        self.session.run(self.runner, step, "clusters", then=lambda: self.session.choose(self.session.image))

    def sweep(self) -> None:
        self.session.run(self.runner, lambda steps, *rest: steps.with_sweep(*rest))

    def refresh(self) -> None:
        steps = self.session.steps
        clustered, sweep = (steps.clustered, steps.sweep) if steps else (None, None)
        self._show_clusters(clustered)
        self._show_fit(clustered.clustering if clustered else None)
        self._show_sweep(sweep)
        if clustered and not clustered.clustering:
            self.scores.setText(f"These {clustered.model.k} clusters come from a saved model.")

    def _show_clusters(self, found: Any) -> None:
        def draw(figures: Any, figure: Any) -> Any:
            return figures.draw_distributions(figure, found.model, found.sample, found.model.predict(found.sample), 2)

        self.distributions.draw(found, draw, _height(found.model.settings.features) if found else 0)
        self.hover.setText("Point at the slide to see its cluster." if found else "")
        if found is None:
            self.areas.fill([], [])
            return
        model, table = found.model, found.areas
        self.suggest("k", model.k)
        rows = zip(map(model.label, table.cluster), table.patches, table.area_mm2, table.percent, strict=True)
        self.areas.fill(["Cluster", "Patches", "Area, mm²", "%"], rows, [c.colour for c in model.kept.values()])

    def _show_sweep(self, sweep: Any) -> None:
        def draw(figures: Any, figure: Any) -> Any:
            return figures.draw_sizes(figure, sweep.features, sweep.values, 2)

        self.sizes_plot.draw(sweep, draw, _height(sweep.features) if sweep else 0)
        fill_sweep(self.sizes, sweep)

    def _show_fit(self, found: Any) -> None:
        self.curves.draw(found, lambda figures, figure: figures.draw_curves(figure, found, 2), 340)
        if found is None:
            for text in (self.scores, self.agreement):
                text.setText("Press Find clusters.")
            self.contingency.fill([], [])
            return
        self.scores.setText(
            f"k = {found.model.k}: silhouette {shown(found.silhouette)} (on {found.silhouette_sample:,} patches), "
            f"Davies-Bouldin {shown(found.davies_bouldin)}. Click a curve to choose another k."
            + " These are the whole study's clusters; Find clusters would fit this slide alone."
            * self._is_a_study
        )
        agreement, clusters = found.agreement, found.agreement.kmeans.clusters
        self.agreement.setText(
            f"k-means against the Gaussian mixture: ARI {agreement.ari:.3f}, NMI {agreement.nmi:.3f}, where 1 is full "
            "agreement. The table counts patches, with a column for each of the mixture's clusters."
        )
        rows = [(number, *counts) for number, counts in enumerate(agreement.contingency, 1)]
        self.contingency.fill(["k-means", *map(str, clusters)], rows, [cluster.colour for cluster in clusters.values()])

    def _page(self, title: str, *widgets: Any) -> tuple[Any, ...]:
        page = QWidget()
        layout = QVBoxLayout(page)
        layout.setContentsMargins(0, 6, 0, 0)
        self.tabs.addTab(page, title)
        return tuple(self.add(widget, layout) for widget in widgets)

    def _choose_k(self, x: float) -> None:
        self.session.set(k=min(max(round(x), 2), MAX_K))
        if self._is_a_study:
            open_widget(self.viewer, "Batch")
            show_info(f"Press Run to fit {self.session.values['k']} clusters to all the slides.")
        else:
            self.run()

    @property
    def _is_a_study(self) -> bool:
        steps = self.session.steps
        return bool(steps and steps.clustered and steps.clustered.borrowed)

    def _ask_for_model(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a run's model.json", filter="Model (*.json)")[0]:
            self.apply(Path(path))

    def _hovered(self, event: Any) -> None:
        layer, steps = self.session.layer("clusters"), self.session.steps
        if layer is not None and steps and steps.clustered:
            number = layer.get_value(self.viewer.cursor.position, world=True)
            known = number in steps.clustered.model.clusters
            self.hover.setText(f"Under the pointer: {steps.clustered.model.label(number) if known else 'no patch'}")


def fill_sweep(table: Table, sweep: Any) -> None:
    scores = ["patch_size", "k", "silhouette", "davies_bouldin", "ari", "nmi"]
    rows = sweep.table[scores].astype(object).fillna("–").to_numpy() if sweep else []
    table.fill(["Size, px", "k", "Silhouette", "D-B", "ARI", "NMI"], rows)


def _height(features: Any) -> int:
    """Of a plot with two features a row."""
    return 145 * -(-len(features) // 2)
