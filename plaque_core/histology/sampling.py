"""The seeded sample of patches that a model is fitted on."""

import statistics
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from plaque_core.errors import PlaqueError
from plaque_core.histology.evening import StainReference, evened
from plaque_core.histology.measured import Measured, SlideFacts
from plaque_core.histology.settings import MeasureSettings, SlideSettings

MAX_SAMPLE, MAX_EMBEDDED = 200_000, 30_000
MAX_RESOLUTION_RATIO = 1.25
"""Slides share a model only if their analysis pixels are within this factor."""
_MIN_QUOTA = 200


@dataclass(frozen=True)
class Source:
    """A slide's patches, not yet loaded."""

    patient: str
    facts: SlideFacts
    count: int
    values: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Sample:
    values: np.ndarray
    """Rows of the slides' `Measured.values`."""
    slides: np.ndarray
    """The number of each row's slide. A slide's rows lie together."""
    patients: np.ndarray
    total: int
    """The number of patches that it was drawn from."""
    settings: MeasureSettings
    resolution_um: tuple[float, float] | None
    weights_checksum: int | None
    origin: str
    """How messages refer to it."""

    def evened(self, reference: StainReference | None) -> np.ndarray:
        """Return the values, with each slide's stain brought to a reference."""
        parts = np.split(self.values, np.flatnonzero(np.diff(self.slides)) + 1)
        return np.concatenate([evened(part, self.settings.measures, reference) for part in parts])


def sample_of(slides: Measured | Sequence[Measured], seed: int) -> Sample:
    """Sample slides in memory, each as a patient of its own."""
    slides = [slides] if isinstance(slides, Measured) else sorted(slides, key=lambda slide: slide.facts.source)
    return draw([Source(f"{i:09}", s.facts, len(s), s.values.view) for i, s in enumerate(slides)], seed)


def draw(sources: Sequence[Source], seed: int) -> Sample:
    """Take the same number of patches from each patient: as many as the median patient has, or all that there are."""
    patients = defaultdict(list)
    for source in sources:
        patients[source.patient].append(source)
    sizes = {patient: sum(source.count for source in own) for patient, own in patients.items()}
    most = MAX_EMBEDDED if sources[0].facts.settings.network else MAX_SAMPLE
    quota = max(1, min(most // len(sizes), max(_MIN_QUOTA, statistics.median_low(sizes.values()))))
    rng, parts, owners = np.random.default_rng(seed), [], []
    for number, patient in enumerate(sorted(patients)):
        rows = subset(sizes[patient], quota, rng)
        for source in patients[patient]:
            parts.append(source.values()[rows[(rows >= 0) & (rows < source.count)]])
            owners.append(number)
            rows = rows - source.count
    facts = [source.facts for source in sources]
    origin = facts[0].source if len(facts) == 1 else f"The set of {len(facts)} slides from {facts[0].source} on"
    shared, slides = _shared_settings(facts), np.repeat(range(len(parts)), [len(part) for part in parts])
    total, patient_of = sum(sizes.values()), np.take(owners, slides)
    return Sample(
        np.concatenate(parts), slides, patient_of, total, shared, _resolutions(facts), facts[0].weights_checksum, origin
    )


def subset(total: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `size` of the numbers below `total`, in order."""
    return np.arange(total) if total <= size else np.sort(rng.choice(total, size, replace=False))


def poolable(resolutions: Sequence[float | None]) -> bool:
    """Whether slides with these analysis pixels, in µm or unknown, may share a model."""
    known = [size for size in resolutions if size]
    return not known or (len(known) == len(resolutions) and max(known) <= MAX_RESOLUTION_RATIO * min(known))


def commonest_range(resolutions: Sequence[float | None], wish: float) -> tuple[float | None, ...]:
    """Return the ends of the largest poolable set. Of equals, take a calibrated one, and that nearest the wish."""
    sizes = sorted(size or 0 for size in resolutions)
    spans = {low: range(bisect_left(sizes, low), bisect_right(sizes, MAX_RESOLUTION_RATIO * low)) for low in sizes}
    low = max(spans, key=lambda low: (len(spans[low]), low > 0, -abs(low - wish)), default=0)
    return (low, sizes[spans[low][-1]]) if low else (None,)


def unpoolable(name: object, size: float | None, reference: float | None) -> PlaqueError:
    own, other = (f"{each:.3g} µm/px" if each else "an unknown pixel size" for each in (size, reference))
    remedy = f"give {'their' if size else 'its'} pixel size, as pixel_size_um in a case table"
    if size and reference:
        remedy = "fit a model at a --resolution that all slides can reach"
    return PlaqueError(
        f"{name} is analysed at {own} and cannot share a model with slides at {other}; {remedy}.", "resolution"
    )


def _resolutions(facts: list[SlideFacts]) -> tuple[float, float] | None:
    low = high = first = facts[0].resolution_um
    for fact in facts:
        if not poolable([low, high, size := fact.resolution_um]):
            raise unpoolable(fact.source, size, first)
        if low and high and size:
            low, high = min(low, size), max(high, size)
    return (low, high) if low and high else None


def _shared_settings(facts: list[SlideFacts]) -> MeasureSettings:
    """A pixel size or series belongs to one file, and must not follow the model onto others."""
    distinct = {fact.settings.replace(**dict(SlideSettings())) for fact in facts}
    if len(distinct) > 1 or len({fact.weights_checksum for fact in facts}) > 1:
        raise PlaqueError("Slides measured with different settings cannot share a model.")
    return distinct.pop()
