"""Analysis of carotid plaque images. The public API is `histology`, `ultrasound` and `joining`."""

__version__ = "0.1.0"
