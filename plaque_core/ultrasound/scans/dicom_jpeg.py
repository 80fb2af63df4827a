"""One frame of a DICOM file in any kind of JPEG but JPEG 2000, through imagecodecs.

pydicom's own route needs a further library for the lossless kinds, and converts some YCbCr streams to RGB twice.
"""

import os
from typing import BinaryIO

import imagecodecs
import numpy as np
from pydicom import Dataset, encaps, uid
from pydicom.pixels import convert_color_space

from plaque_core import jpeg

_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes)
_ELEMENT_HEADER = 12


def read_frame(file: BinaryIO, header: Dataset, frame: int, frames: int) -> np.ndarray:
    """Return grey levels, palette indices or RGB, from a file that has been read up to its pixel data."""
    file.seek(_ELEMENT_HEADER, os.SEEK_CUR)
    stream = encaps.get_frame(file, frame, number_of_frames=frames)
    if jpeg.END not in stream.partition(jpeg.SCAN)[2]:  # the decoder would make up the rest
        raise ValueError("its image data are cut short")
    shape = header.Rows, header.Columns, *(3,) * (header.SamplesPerPixel == 3)
    pixels = np.zeros(shape, np.uint16 if header.BitsStored > 8 else np.uint8)  # a stream of another size is refused
    pixels = _decode(stream, header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation, pixels)
    if header.PixelRepresentation and pixels.max() >> header.BitsStored - 1:
        raise ValueError("it holds negative values, which fit no grey scale")
    return pixels


def _decode(stream: bytes, syntax: str, colours: str, out: np.ndarray) -> np.ndarray:
    """A lossy stream's own markers say what it holds, and the header only where they are silent (PS3.5 8.2.1)."""
    if syntax in _LOSSY:
        marker = jpeg.AS_RGB if colours == "RGB" and jpeg.can_be_rgb(stream) else b""
        return np.asarray(imagecodecs.jpeg8_decode(jpeg.START + marker + stream[2:], out=out))
    if syntax in uid.JPEGLSTransferSyntaxes:
        out = imagecodecs.jpegls_decode(stream, out=out)
    else:
        space = "RGB" if out.ndim == 3 else None  # the same on both sides means no conversion
        out = imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space, out=out)
    return convert_color_space(out, colours, "RGB") if out.ndim == 3 else out
