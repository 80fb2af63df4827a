"""Every ultrasound setting, stated once. They stand apart from their steps so that `--help` loads no numerics."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from plaque_core.settings import Settings

Role = Literal["blood", "adventitia", "plaque", "lumen"]
ROLES: tuple[Role, ...] = get_args(Role)
Family = Literal[
    "first_order", "glcm", "glds", "ngtdm", "sfm", "fractal", "run_length", "lbp", "gabor", "fourier", "gradient",
    "hog", "histogram", "correlogram", "granulometry", "krawtchouk", "shape", "hos",
]  # fmt: skip
FAMILIES: tuple[Family, ...] = get_args(Family)
PIXEL_MM = (0.002, 2.0)
"""The pixel sizes that are believed."""
PixelSize = Annotated[float, Field(ge=PIXEL_MM[0], le=PIXEL_MM[1])]
Reader = Annotated[str, Field(pattern=r"^\w([\w .-]{0,58}\w)?$")]
Frame = Annotated[int, Field(ge=0, le=100_000)]
BitDepth = Annotated[int, Field(ge=8, le=16)]


class ScanSettings(Settings):
    """What a scan may fail to say about itself."""

    pixel_size: PixelSize | None = None
    """Millimetres per pixel, in depth. Overrides the DICOM region."""
    already_normalised: bool = False
    """The scans were normalised in another program, so measure their grey levels as they are."""


class PlaqueSettings(ScanSettings):
    """How one outlined plaque is measured."""

    resolution: float = Field(default=20, ge=1, le=100)
    """Pixels per millimetre at which texture is measured."""
    features: tuple[Family, ...] = FAMILIES
    """Feature families to measure beside echogenicity and size."""


class CaseSettings(ScanSettings):
    """Where a case's frame and outlines are found. A case table's own cell overrides a setting."""

    roi: Path | None = None
    """The plaque's mask or outline file. FILE#NAME picks one label or named outline."""
    blood: Path | None = None
    """Mask or outline of noise-free blood beside the plaque."""
    adventitia: Path | None = None
    """Mask or outline of the brightest adventitia beside the plaque."""
    suggest: bool = False
    """Where no plaque is outlined, find one on the far wall. Its results are marked as automatic."""
    reader: Reader | None = None
    """Whose outlines to use, of those saved by the worklist. Needed if there are several readers."""
    outlines: Path | None = None
    """The folder that the worklist saved to, if not beside the scans."""
    frame: Frame | None = None
    """Frame of a cine loop, counted from 0."""
    bit_depth: BitDepth | None = None
    """Bits in use in a 16-bit file, such as 12."""


class UltrasoundSettings(CaseSettings, PlaqueSettings):
    """All settings of a `measure` run."""

    lumen: Path | None = None
    """Mask or outline of the open lumen over the plaque, for diameter reduction."""


DEFAULT = UltrasoundSettings()
