"""From the samples that a TIFF page stores to grey or RGB, with or without alpha."""

from typing import Any

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffPage

from plaque_core.errors import PlaqueError
from plaque_core.histology.slides.pixels import check_dtype

JPEG_2000 = (
    COMPRESSION.APERIO_JP2000_YCBC,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.JPEG_2000_LOSSY,
    COMPRESSION.JPEG2000,
)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_COLOURS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR)
_FROM_YCBCR = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
_FULL_RANGE = (0, 255, 128, 255, 128, 255)


class Colours:
    """`channels` counts the pages of a level that has one for each. A palette of theirs is only for display."""

    def __init__(self, page: Any, channels: int, bit_depth: int | None) -> None:
        self._page, self._white, self._ycbcr = page, 2 ** (bit_depth or 16) - 1, _is_ycbcr(page)
        self._palette = _palette(page.colormap) if page.photometric == PHOTOMETRIC.PALETTE and channels == 1 else None

    def of(self, planes: list[np.ndarray]) -> np.ndarray:
        """Join and convert the decoded planes of one tile."""
        page, samples = self._page, planes[0] if len(planes) == 1 else np.dstack(planes)
        if page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) and page.photometric == PHOTOMETRIC.RGB:
            samples = samples[..., :3]  # padding, or a saved selection, but not opacity
        if self._palette is not None:
            return np.dstack([self._palette[samples[..., 0]], samples[..., 1:].astype(np.uint8)])
        if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
            samples = _unmultiplied(samples, self._white)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return np.dstack([self._white - samples[..., 0], samples[..., 1:]])
        converted = page.compression in _JPEG + JPEG_2000 and len(planes) == 1
        return _rgb(samples) if self._ycbcr and not converted else samples

    def decode_jpeg_2000(self, data: bytes) -> np.ndarray:
        """OpenJPEG gives RGB from a JP2 file, from subsampled chroma, and where the stream has its own transform."""
        samples = np.atleast_3d(imagecodecs.jpeg2k_decode(data))
        if not (self._ycbcr and samples.shape[2] == 3 and data.startswith(b"\xff\x4f")):
            return samples
        chroma_step, own_transform = data[46], data[data.index(b"\xff\x52", 51) + 8]  # in the SIZ and COD markers
        return _rgb(samples) if chroma_step == 1 and not own_transform else samples


def _is_ycbcr(page: TiffPage) -> bool:
    """Aperio's two codes for JPEG 2000 overrule the photometric tag, but Bio-Formats writes RGB under either.

    It also leaves the colours of JPEG to the codec, so separate planes are never converted.
    """
    if page.compression == COMPRESSION.APERIO_JP2000_RGB:
        return False
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC and page.samplesperpixel == 3:
        return not (page.parent.is_ome or page.parent.is_imagej)
    return page.photometric == PHOTOMETRIC.YCBCR and not (page.compression in _JPEG and page.parent.is_ome)


def _palette(colormap: np.ndarray) -> np.ndarray:
    """Writers multiply 8-bit colours by 257 as they should, by 256, or not at all."""
    return (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)


def _unmultiplied(samples: np.ndarray, white: int) -> np.ndarray:
    colours, alpha = samples[..., :-1], samples[..., -1:].clip(max=white)
    return np.dstack([np.rint(colours * (white / alpha.clip(1))).clip(max=white), alpha]).astype(samples.dtype)


def _rgb(ycbcr: np.ndarray) -> np.ndarray:
    return np.rint((ycbcr - np.array([0, 128, 128], np.float32)) @ _FROM_YCBCR).clip(0, 255).astype(np.uint8)


def check_colours(name: str, page: TiffPage) -> None:
    """Refuse colour spaces and depths that are not converted."""
    check_dtype(name, page.dtype)
    colours = getattr(page.photometric, "name", str(page.photometric)).replace("SEPARATED", "CMYK")
    ycbcr = page.photometric == PHOTOMETRIC.YCBCR
    if page.photometric not in _COLOURS or page.bitspersample < 8 or (ycbcr and page.bitspersample > 8):
        raise _stored_as(name, f"{page.bitspersample}-bit {colours}")
    if ycbcr and page.compression not in TIFF.IMAGE_COMPRESSIONS:
        if page.subsampling not in (None, (1, 1)):
            raise _stored_as(name, "subsampled YCbCr")
        ends = page.tags.valueof("ReferenceBlackWhite")  # fractions
        if ends is not None and not np.allclose(ends[::2], np.multiply(_FULL_RANGE, ends[1::2])):
            raise _stored_as(name, "YCbCr of a reduced range")


def _stored_as(name: str, colours: str) -> PlaqueError:
    return PlaqueError(f"{name} is stored as {colours}; save it as RGB or grey.", "unsupported")
