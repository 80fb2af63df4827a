"""PNG and JPEG files. They carry no pixel size that can be trusted."""

from pathlib import Path
from typing import Any

import imagecodecs
import simplejpeg
from PIL import JpegImagePlugin, PngImagePlugin

from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import SlideSettings
from plaque_core.histology.slides.channels import check_planes
from plaque_core.histology.slides.slide import Slide, array_level, check_whole, decoded_once


def open_png(path: Path, settings: SlideSettings) -> Slide:
    with _header(PngImagePlugin.PngImageFile, path) as header:
        check_planes(str(path), header.n_frames)
        return _picture(path, header.size, imagecodecs.png_decode, settings)


def open_jpeg(path: Path, settings: SlideSettings) -> Slide:
    with _header(JpegImagePlugin.JpegImageFile, path) as header:
        if header.mode == "CMYK":
            raise PlaqueError(f"{path} is stored as CMYK; save it as RGB or grey.", "unsupported")
        return _picture(path, header.size, simplejpeg.decode_jpeg, settings)


def _header(kind: Any, path: Path) -> Any:
    try:
        return kind(path)
    except OSError as error:  # Pillow's word for a header that ends early
        raise EOFError(error) from error


def _picture(path: Path, size: tuple[int, int], decode: Any, settings: SlideSettings) -> Slide:
    check_whole(str(path), size)
    get = decoded_once(str(path), lambda: decode(path.read_bytes()))
    return Slide(str(path), (array_level(str(path), get, size[::-1], bit_depth=settings.bit_depth),), "whole image")
