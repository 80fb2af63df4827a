"""What the samples of a JPEG stream are. The stream need not say, and the file round it may say wrong."""

import simplejpeg

START, END, SCAN = b"\xff\xd8", b"\xff\xd9", b"\xff\xda"
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
AS_RGB, AS_YCBCR = _ADOBE + b"\0", _ADOBE + b"\1"
"""Markers that tell libjpeg what the samples are. A JFIF marker, or a later one of these, overrules them."""


def can_be_rgb(stream: bytes) -> bool:
    """Only YCbCr is ever subsampled, although Bio-Formats and some scanners call it RGB."""
    try:
        return bool(simplejpeg.decode_jpeg_header(stream)[3] == "444")
    except ValueError:  # decoding it will name the cause
        return True
