"""Every histology setting, stated once. They stand apart from their steps so that `--help` loads no numerics."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from plaque_core.learning.catalogue import RANDOM, Device
from plaque_core.settings import Machine, Settings

Texture = Literal["contrast", "correlation", "energy", "homogeneity", "dissimilarity", "entropy"]
Stain = Literal[
    "haematoxylin", "eosin", "haematoxylin_share", "haematoxylin_sd", "haematoxylin_sd_share", "stain_correlation",
    "coherence",
]  # fmt: skip
Feature = Literal[Texture, Stain]
PAPER_FEATURES, STAIN_FEATURES = get_args(Texture)[:4], get_args(Stain)
DENSITY, EMBEDDING = "density", "embedding"
Method = Literal["kmeans", "gmm"]
PatchSize = Annotated[int, Field(ge=4, le=2048)]
Direction = Annotated[Literal[0, 45, 90, 135], BeforeValidator(lambda v: int(v) if isinstance(v, str) else v)]
MAX_K = 20


class HistologyMachine(Machine):
    """Where slides are measured. No result depends on it."""

    device: Device = "auto"
    """Where a network runs; auto prefers a GPU."""


class SlideSettings(Settings):
    """What a file may fail to say about itself."""

    pixel_size: float | None = Field(default=None, ge=0.01, le=1000, title="Pixel size, µm")
    """Micrometres per pixel at full resolution. Overrides the file's own value."""
    bit_depth: int | None = Field(default=None, ge=8, le=16)
    """Bits in use in a 16-bit image, such as 12. By default the file's own statement, or 16."""
    series: int | None = Field(default=None, ge=0, le=999)
    """Which image of a file that holds several scans, counted from 0."""
    geojson_origin: Literal["qupath", "slide"] = Field(default="qupath", title="GeoJSON origin")
    """Where GeoJSON coordinates start: at the scanned area's corner, as in QuPath, or at the whole glass's."""

    def geojson_corner(self, scanned_corner: tuple[int, int]) -> tuple[int, int]:
        return scanned_corner if self.geojson_origin == "qupath" else (0, 0)


class TissueSettings(Settings):
    """How tissue is told from glass."""

    mask: Literal["auto", "otsu", "entropy", "none"] = "auto"
    """auto keeps pale tissue and drops ink; otsu is one plain threshold; entropy goes by texture; none takes all."""
    threshold: float | None = Field(default=None, ge=0, le=255)
    """Grey level, or for entropy the evenness, below which a pixel is tissue. Overrides Otsu's."""
    remove_ink: bool = True
    """With auto and entropy, leave out pen ink, printed marks and coverslip edges."""
    outline: bool = True
    """Trace the tissue's outline and measure only inside it. Off, as in the paper, edge patches include glass."""
    min_section_um2: float = Field(default=10_000, ge=0, le=1e8, title="Smallest section, µm²")
    """Outlined fragments smaller than this many square micrometres are dropped as debris."""
    max_hole_um2: float = Field(default=2_500, ge=0, le=1e8, title="Fill gaps up to, µm²")
    """Gaps up to this many square micrometres count as part of the outlined tissue."""

    @property
    def drops_ink(self) -> bool:
        return self.remove_ink and self.mask in ("auto", "entropy")


class TextureSettings(Settings):
    """How patches are cut and measured."""

    patch_size: PatchSize = Field(default=50, title="Patch size, px")
    """Side of a patch, in pixels at the analysis resolution."""
    resolution: Annotated[float, Field(ge=0.05, le=100)] | Literal["native"] = Field(
        default=2.0, title="Resolution, µm/px"
    )
    """Micrometres per pixel to analyse at, met as nearly as a whole reduction allows, or native."""
    features: tuple[Feature, ...] = Field(default=PAPER_FEATURES + STAIN_FEATURES, min_length=1)
    """Features to measure and cluster on: of the grey-level co-occurrence matrix, then of the stains."""
    distances: tuple[Annotated[int, Field(ge=1, le=64)], ...] = Field(default=(1,), min_length=1)
    """Distances between paired pixels. Features are averaged over them."""
    directions: tuple[Direction, ...] = Field(default=(0, 45, 90, 135), min_length=1)
    """Directions of pairs, in degrees anticlockwise from horizontal. Features are averaged over them."""
    levels: int = Field(default=256, ge=2, le=256, title="Grey levels")
    """Number of grey levels, cut evenly from black to white."""
    min_tissue: float = Field(default=0.2, ge=0, lt=1, title="Least tissue share")
    """A patch is measured when more than this share of it is tissue."""
    network: str | None = None
    """Also cluster on a network's embedding: dinov2, another timm name, or hf-hub:owner/name. Needs the deep extra."""
    weights: str | None = None
    """A file of weights for the network, in place of the hub's."""
    network_size: int | None = Field(default=None, ge=16, le=1024, title="Network input, px")
    """Patches are resized to this for the network. By default 112 for DINOv2, and for others their own."""

    @property
    def weight_files(self) -> list[Path]:
        return [Path(self.weights)] if self.weights and self.weights != RANDOM else []

    @property
    def columns(self) -> tuple[str, ...]:
        """All that is measured of a patch, in the order of `Measured.values`."""
        return (*self.measures, EMBEDDING) if self.network else self.measures

    @property
    def measures(self) -> tuple[str, ...]:
        """The features and, with any stain feature, the mean optical density."""
        return (*self.features, DENSITY) if set(self.features) & set(STAIN_FEATURES) else self.features

    def downsample_for(self, pixel_um: float | None) -> int:
        """Return the whole factor that brings a slide nearest the resolution. Nothing is enlarged."""
        return max(1, round(self.resolution / pixel_um)) if pixel_um and self.resolution != "native" else 1

    @field_validator("features")
    @classmethod
    def _in_order(cls, names: tuple) -> tuple:
        return tuple(name for name in get_args(Feature) if name in names)

    @field_validator("weights")
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        return str(Path(path).expanduser().absolute()) if path and path != RANDOM else path

    @field_validator("distances", "directions")
    @classmethod
    def _each_once(cls, values: tuple) -> tuple:
        return tuple(sorted(set(values)))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if max(self.distances) >= self.patch_size:
            raise ValueError(f"A distance of {max(self.distances)} does not fit in a patch of {self.patch_size} pixels")
        if self.weights and not self.network:
            raise ValueError("Weights need the name of the network that they are for")
        return self


class ClusterSettings(Settings):
    """How patches are grouped."""

    method: Method = "kmeans"
    """k-means or a Gaussian mixture. The other is fitted too, for comparison."""
    k: Annotated[int, Field(ge=2, le=MAX_K)] | Literal["auto"] = Field(default="auto", title="Clusters, k")
    """Number of clusters, or auto for the elbow."""
    max_k: int = Field(default=10, ge=3, le=MAX_K, title="Largest k")
    """Largest number of clusters on the elbow curve."""
    logarithm: bool = True
    """Cluster on the logarithms of contrast, dissimilarity and energy, whose long tails otherwise take the clusters."""
    standardise: bool = True
    """Give each feature mean 0 and SD 1. Without it, contrast alone decides the clusters."""
    even_stain: bool = Field(default=True, title="Even out stain")
    """Correct each slide for being paler or darker than the others. It needs the default features."""
    smoothing: int = Field(default=0, ge=0, le=10, title="Smoothing, patches")
    """Give each patch the commonest cluster within this many patches of it. Small structures are lost."""
    restarts: int = Field(default=5, ge=1, le=100)
    """k-means keeps the best of this many starts."""
    seed: int = Field(default=0, ge=0, le=2**31 - 1)
    """Seed of every sample and start."""


class MeasureSettings(TextureSettings, TissueSettings, SlideSettings):
    """All that patch features depend on."""


class HistologySettings(ClusterSettings, MeasureSettings):
    """All settings of a histology run."""

    sizes: tuple[PatchSize, ...] = Field(default=(30, 50, 75, 100, 150), min_length=1, max_length=20)
    """Patch sizes that a sweep compares."""

    @field_validator("sizes")
    @classmethod
    def _rising(cls, values: tuple) -> tuple:
        return tuple(sorted(set(values)))


DEFAULT = HistologySettings()
PAPER = HistologySettings(
    mask="otsu",
    outline=False,
    resolution="native",
    features=PAPER_FEATURES,
    directions=(0,),
    logarithm=False,
    standardise=False,
    even_stain=False,
    restarts=1,
    seed=42,
)
PRESETS = {"default": DEFAULT, "paper": PAPER}
