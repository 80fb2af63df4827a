"""A trained model with its classes and preprocessing: what it says of a scan, and how it is saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field
from scipy import special

from plaque_core.errors import PlaqueError
from plaque_core.learning.catalogue import SCRATCH, Device
from plaque_core.learning.linear import Linear
from plaque_core.parallel import Workers
from plaque_core.runs import OutputFolder
from plaque_core.settings import Settings, Stored
from plaque_core.ultrasound.classify.framing import framed, unframed
from plaque_core.ultrasound.classify.samples import Preparation, Sample, marked_sample, measures_of, sample_of
from plaque_core.ultrasound.marks import Marks
from plaque_core.ultrasound.scans import Scan, scan_from_array
from plaque_core.ultrasound.settings import DEFAULT, PlaqueSettings

if TYPE_CHECKING:
    from plaque_core.learning.estimators import Estimator
    from plaque_core.learning.networks import Network

MODEL = "model"
CARD, NETWORK, ESTIMATOR = FILES = tuple(f"{MODEL}/{n}" for n in ("model.json", "network.safetensors", "estimator.npz"))


class Score(Settings):
    """A held-out statistic with its 95% limits."""

    statistic: str
    label: str
    value: float | None
    low: float | None
    high: float | None


class Card(Stored):
    """`model.json`."""

    format_version: int = 1
    model: str
    about: str = ""
    classes: tuple[str, ...] = Field(min_length=2)
    preparation: Preparation
    has_network: bool
    cascade: bool = False
    """The network tells the first class from the rest, and the estimator grades the rest by their embeddings."""
    columns: tuple[str, ...] = ()
    """The hand-crafted features that the estimator takes."""
    patients: int | None = None
    scores: tuple[Score, ...] = ()
    seen: tuple[str, ...] = ()
    """Checksums of the training images."""

    @property
    def summary(self) -> str:
        """What to say wherever the model is used."""
        area = next((score for score in self.scores if score.statistic == "auc" and not score.label), None)
        limits = f" ({area.low:.2f} to {area.high:.2f})" if area and area.low is not None else ""
        held_out = f"Held-out AUC {area.value:.3f}{limits} on {self.patients} patients." if area else ""
        return " ".join(filter(None, (f"{self.model}: {' or '.join(self.classes)}.", self.about, held_out)))


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: dict[str, float]
    predicted: str
    as_trained: bool
    """False if the case lacks an outline, normalisation or calibration that the training cases had."""
    notes: list[str]
    sample: Sample = field(repr=False)
    heat: "partial[np.ndarray] | None" = field(default=None, repr=False)
    cams: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """On the network's own grid."""

    def gradcam(self, label: str | None = None) -> np.ndarray:
        """Return the map for a class, by default the predicted one: float32, 0 to 1, the size of the scan."""
        if not self.heat:
            raise PlaqueError(
                "This model has no Grad-CAM, which needs a network that ends in a grid of maps or patches."
            )
        if (label := label or self.predicted) not in self.cams:
            raise PlaqueError(f"The model has no class {label!r}; it has {', '.join(self.cams)}.")
        whole = np.zeros(self.sample.shape, np.float32)
        whole[self.sample.box] = self.heat(self.cams[label])
        return whole


@dataclass(frozen=True, eq=False)
class Classifier:
    """Get one from `load_classifier`."""

    card: Card
    network: "Network | None" = None
    head: Linear | None = None
    """From the network's embedding to logits. It stands apart so that all folds can share one frozen network."""
    estimator: "Estimator | None" = None

    def predict(
        self,
        scan: Scan | np.ndarray,
        plaque: np.ndarray | None = None,
        blood: np.ndarray | None = None,
        adventitia: np.ndarray | None = None,
        *,
        settings: PlaqueSettings = DEFAULT,
    ) -> Prediction:
        """Classify one scan, given masks of its size. With no `plaque`, the scan area is used."""
        scan = scan if isinstance(scan, Scan) else scan_from_array(scan)
        return self._one(sample_of(scan, self.card.preparation.region, plaque, blood, adventitia, settings))

    def predict_marked(self, scan: Scan, marks: Marks, settings: PlaqueSettings = DEFAULT) -> Prediction:
        return self._one(marked_sample(scan, marks, self.card.preparation.region, settings))

    @property
    def explains(self) -> bool:
        """Whether its predictions have a Grad-CAM."""
        return self.network is not None and self.network.explainable

    @property
    def inputs(self) -> Callable[[Sample], tuple[np.ndarray, np.ndarray]]:
        """Turns a prepared sample into the network's image and the estimator's features. It holds no weights."""
        size = self.network.design.size if self.network else None
        return partial(_inputs, self.card.preparation, self.card.columns, size)

    def classify(
        self,
        samples: Sequence[Sample],
        images: np.ndarray,
        features: np.ndarray,
        *,
        explain: bool = True,
        workers: Workers = Workers(),
    ) -> list[Prediction]:
        """Take prepared samples with their stacked `inputs`."""
        embeddings, cams, progress = None, None, partial(workers.progress, "Classifying")
        if self.network and self.head:
            from plaque_core.learning import networks

            if explain and self.explains:
                embeddings, cams = networks.explain(self.network, images, self.head.weight, progress, workers.count)
            else:
                embeddings = networks.embed(self.network, images, progress, workers.count)
        chances, chosen = self.decide(embeddings, features)
        return [
            self._prediction(sample, chances[row], chosen[row], None if cams is None else cams[row])
            for row, sample in enumerate(samples)
        ]

    def decide(self, embeddings: np.ndarray | None, features: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities, (cases, classes), and the number of each case's predicted class."""
        logits = [self.head(embeddings)] if self.head and embeddings is not None else []
        if self.estimator and self.card.cascade and embeddings is not None:
            gate, grades = special.softmax(logits[0], axis=1), np.exp(self.estimator.log_probabilities(embeddings))
            return np.c_[gate[:, 0], gate[:, 1:] * grades], gate.argmax(axis=1) * (1 + grades.argmax(axis=1))
        logits += [self.estimator.log_probabilities(features)] if self.estimator and features is not None else []
        chances = special.softmax(np.sum(logits, axis=0, dtype=float), axis=1)
        return chances, chances.argmax(axis=1)

    def feature_maps(self, sample: Sample) -> list[np.ndarray]:
        """Return a prediction's `sample` after each convolution of SuriNet or a CNN, as (channels, rows, columns)."""
        if not (self.network and self.network.design.architecture in SCRATCH):
            raise PlaqueError("Feature maps are shown for SuriNet and CNN5 to CNN15.")
        from plaque_core.learning import networks

        return networks.feature_maps(self.network, self.inputs(sample)[0])

    def stage(self, folder: OutputFolder) -> None:
        """A model that is already in the folder is set aside, never replaced."""
        folder.precious += FILES
        self.card.write(folder.stage(CARD))
        if self.network and self.head:
            self.network.set_head(self.head.weight, self.head.bias)
            self.network.save(folder.stage(NETWORK))
        if self.estimator:
            self.estimator.save(folder.stage(ESTIMATOR))

    def _one(self, sample: Sample) -> Prediction:
        sample = sample.prepared(self.card.preparation)
        image, features = self.inputs(sample)
        return self.classify([sample], image[None], features[None])[0]

    def _prediction(self, sample: Sample, chances: np.ndarray, chosen: int, cams: np.ndarray | None) -> Prediction:
        names, departures = self.card.classes, sample.departures(self.card.preparation)
        if not np.isfinite(chances).all():
            raise PlaqueError("The model's output is not a number, so the model is damaged.", "model")
        said = dict(zip(names, chances.tolist(), strict=True)), names[chosen], not departures
        if cams is None or not self.network:
            return Prediction(*said, [*departures, *sample.notes], sample)
        heat = partial(unframed, sample=sample, size=self.network.design.size, masked=self.card.preparation.masked)
        maps = {name: cams[min(number, len(cams) - 1)] for number, name in enumerate(names)}  # all grades share one
        return Prediction(*said, [*departures, *sample.notes], sample, heat, maps)


def _inputs(
    preparation: Preparation, columns: Sequence[str], size: int | None, sample: Sample
) -> tuple[np.ndarray, np.ndarray]:
    values = measures_of(sample, preparation.families, preparation.resolution) if columns else {}
    if unknown := [name for name in columns if name not in values]:
        raise PlaqueError(f"The model needs the feature {unknown[0]}, which this release lacks; train it again.")
    image = framed(sample, size, preparation.masked) if size else np.empty(0, np.uint8)
    return image, np.array([values[name] for name in columns])


def model_folder(path: str | Path) -> Path:
    """Take a model's folder, a file in it, or the run that holds it."""
    path, name = Path(path), Path(CARD).name
    for folder in (path, path / MODEL, *([path.parent] if path.is_file() else [])):
        if (folder / name).is_file():
            return folder
    remedy = "bring a state dict in with `plaque ultrasound import`" if path.is_file() else "give train's DIR/model"
    raise PlaqueError(f"{path} is not a saved classifier; {remedy}.", "model")


def load_classifier(path: str | Path, device: Device = "auto") -> Classifier:
    """Read what `train` or `import_classifier` saved. Nothing is downloaded, and none of the files' code is run."""
    folder, network, head, estimator = model_folder(path), None, None, None
    card = Card.read(folder / Path(CARD).name)
    if card.has_network:
        from plaque_core.learning import networks

        network = networks.read_network(folder / Path(NETWORK).name, device)
        head = Linear(*(part.astype(float) for part in network.get_head()))
    if card.columns or card.cascade:
        from plaque_core.learning.estimators import Estimator

        estimator = Estimator.read(folder / Path(ESTIMATOR).name)
    classifier = Classifier(card, network, head, estimator)
    try:
        (chances,), _ = classifier.decide(
            np.zeros((1, network.width)) if network else None, np.zeros((1, len(card.columns)))
        )
        np.reshape(chances, len(card.classes))
    except Exception as error:  # files of two models, mixed up, can raise anything
        raise PlaqueError(f"The files in {folder} do not belong to one model.", "model") from error
    return classifier
