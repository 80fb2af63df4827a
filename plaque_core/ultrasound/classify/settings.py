"""Every classifier setting, stated once. They stand apart from their steps so that `--help` loads no numerics."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from plaque_core.learning.catalogue import SCRATCH, TRANSFER, Device
from plaque_core.settings import Settings
from plaque_core.ultrasound.settings import CaseSettings, UltrasoundSettings

Region = Literal["outline", "scan", "wall", "frame"]
Level = Annotated[int, Field(ge=1, le=6)]
DEFAULT_NETWORK = "resnet18"
ON_FEATURES = ("knn-gsm", "knn-aucpdc", "bayes", "kernel-bayes", "dlvq", "svm")
"""These need no torch."""
MODELS = (*TRANSFER, *SCRATCH, *ON_FEATURES, "combined", "cascade")
CAUTION = "These are research measures. They are no diagnosis, and no risk of stroke."
_SYNONYMS = {"knn": "knn-gsm", "naivebayes": "bayes", "gaussianbayes": "bayes", "xceptionnet": "xception"}


def _model_name(name: str) -> str:
    """`DenseNet-121` and `Inception V3` are ours. Any other name is left for timm."""
    spellings = {re.sub(r"[\W_]", "", known): known for known in MODELS} | _SYNONYMS
    return spellings.get(re.sub(r"[\W_]", "", name.casefold()), name.strip())


class LearningSettings(UltrasoundSettings):
    """What `train` and `compare` share."""

    positive: str | None = None
    """The label that sensitivity refers to. Without it, every class is scored against the rest."""
    region: Literal["auto", "outline", "scan", "wall"] = "auto"
    """The pixels that the model sees. auto takes the outlines if every case has one, and otherwise every scan area."""
    folds: Annotated[int, Field(ge=2, le=100)] | Literal["loo"] = 10
    """Folds, grouped by patient. loo leaves one patient out at a time."""
    balance: bool = True
    """Weigh all classes alike in training, so that probabilities are for classes that are equally common."""
    seed: int = Field(default=0, ge=0, le=2**31 - 1)
    """Sets the folds and every random start."""
    device: Device = "auto"
    """Where networks run. auto takes CUDA, then MPS, then the CPU."""
    weights: Path | None = None
    """A state dict to take instead of the published weights, or the word random for none."""
    fine_tune: bool = False
    """Train all of a pretrained network, not only its output layer."""
    epochs: int = Field(default=50, ge=1, le=1000)
    """The most epochs, for a network that is fine-tuned or trained from scratch."""
    patience: int = Field(default=8, ge=1, le=1000)
    """Stop after this many epochs without a lower loss on patients kept back from the training fold."""
    learning_rate: float | None = Field(default=None, ge=1e-7, le=1)
    """By default 0.001 from scratch, and 0.0001 for fine-tuning."""
    batch_size: int = Field(default=16, ge=2, le=1024)
    """Images in a training step."""
    backbone: str | None = None
    """The network inside combined (by default resnet18) and cascade (by default vit)."""
    select: int = Field(default=22, ge=1, le=1000)
    """Hand-crafted features to keep, by the distance between classes."""
    pca: bool = Field(default=False, title="PCA")
    """Project the kept features on the components that hold 95% of their variance."""
    neighbours: int = Field(default=5, ge=1, le=100)
    """The k of KNN."""


class TrainSettings(LearningSettings):
    """How one classifier is trained and evaluated."""

    model: str = DEFAULT_NETWORK
    """resnet18, resnet50, vgg16, vgg19, densenet121, densenet169, inceptionv3, xception, mobilenet, alexnet,
    squeezenet, vit, vit-tiny, dinov2 or any timm name; surinet, cnn5 to cnn15; knn-gsm, knn-aucpdc, bayes,
    kernel-bayes, dlvq, svm; combined; cascade."""
    augment: Level = 2
    """Copies of each training image for a network: itself, mirrored, skewed, upside down, and turned either way."""
    gradcam: bool = Field(default=False, title="Grad-CAM files")
    """Also write each case's Grad-CAM, from the fold that held it out."""
    about: str = Field(default="", max_length=500)
    """A sentence that is saved with the model and shown wherever it is used."""

    _spelt = field_validator("model")(_model_name)

    @property
    def network(self) -> str | None:
        inner = {"combined": DEFAULT_NETWORK, "cascade": "vit"}.get(self.model)
        return None if self.model in ON_FEATURES else _model_name(self.backbone or inner) if inner else self.model

    @property
    def descends(self) -> bool:
        """Whether it is trained in epochs."""
        return self.network in SCRATCH or (self.fine_tune and self.network is not None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.model == "combined" and self.descends:
            raise ValueError("combined needs a pretrained network that stays frozen")
        if self.network is None and (self.fine_tune or self.weights):
            raise ValueError(f"{self.model} is no network, so it takes neither --fine-tune nor --weights")
        if self.backbone and self.model not in ("combined", "cascade"):
            raise ValueError("--backbone is for combined and cascade; name any other network with --model")
        return self


class CompareSettings(LearningSettings):
    """Which classifiers are compared."""

    models: tuple[str, ...] = Field(
        default=(DEFAULT_NETWORK, "vit-tiny", "svm", "dlvq", "bayes", "kernel-bayes", "knn-gsm"), min_length=1
    )
    """Any of the names that train takes."""
    augment: tuple[Level, ...] = Field(default=(1, 2, 3, 4, 5, 6), min_length=1)
    """The augmentation levels at which each network is tried."""

    def candidates(self) -> list[TrainSettings]:
        """Each model at each level. A setting that does not apply to a model is left out for it."""
        found = []
        for model in dict.fromkeys(map(_model_name, self.models)):
            own = dict(self.only(LearningSettings)) | {"model": model}
            own |= {} if model in ("combined", "cascade") else {"backbone": None}
            own |= {"fine_tune": False} if model in (*ON_FEATURES, "combined") else {}
            own |= {"weights": None} if model in (*ON_FEATURES, *SCRATCH) else {}
            levels = [1] if model in ON_FEATURES else sorted(set(self.augment))
            found += [TrainSettings().replace(**own, augment=level) for level in levels]
        return found


class PredictSettings(CaseSettings):
    """How a saved classifier is put on scans."""

    gradcam: bool = Field(default=True, title="Grad-CAM files")
    """Write each case's Grad-CAM and its overlay, if the model has a network."""
    device: Device = "auto"
    """Where networks run. auto takes CUDA, then MPS, then the CPU."""

    @property
    def reading(self) -> UltrasoundSettings:
        return UltrasoundSettings(**dict(self.only(CaseSettings)))


class ImportSettings(Settings):
    """What a state dict does not say about itself."""

    model: str
    """Its architecture, by its timm name or short name."""
    classes: tuple[str, ...] = Field(min_length=2)
    """The labels of its outputs, in order. A single output scores the second of two."""
    region: Region = "frame"
    """What it was trained on: the whole frame, or the box round the scan area, the outline or the wall."""
    size: int | None = Field(default=None, ge=16, le=1024)
    """The side of the square that images were resized to, if not that of timm's published weights."""
    mean: tuple[float, float, float] | None = None
    """What was taken from red, green and blue on a scale of 0 to 1, if not timm's."""
    std: tuple[float, float, float] | None = None
    """What they were then divided by, if not timm's."""
    about: str = Field(default="Trained elsewhere, so it has no held-out scores here.", max_length=500)
    """A sentence that is saved with the model and shown wherever it is used."""

    _spelt = field_validator("model")(_model_name)
