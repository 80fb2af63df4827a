"""What models take of a cohort. Each view is computed once a case, so none can carry anything between folds."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plaque_core.learning.augment import copy_of
from plaque_core.parallel import Workers
from plaque_core.ultrasound.classify.cohort import Cohort
from plaque_core.ultrasound.classify.framing import GROUND, framed
from plaque_core.ultrasound.classify.samples import measures_of
from plaque_core.ultrasound.settings import Family

if TYPE_CHECKING:
    from plaque_core.learning.networks import Network


class Views:
    def __init__(self, cohort: Cohort, workers: Workers) -> None:
        self.cohort, self.workers = cohort, workers
        self.used: dict[Hashable, float] = {}
        """The seconds that each view took, of those asked for since this was last cleared."""
        self._kept: dict[Hashable, tuple[Any, float]] = {}

    def measures(self, families: tuple[Family, ...] = ()) -> pd.DataFrame:
        resolution = self.cohort.preparation.resolution
        tasks = [partial(measures_of, sample, families, resolution) for sample in self.cohort.samples]
        spread = self.workers.map_apart if families else self.workers.map
        return self._once(families, lambda: pd.DataFrame(spread("Measuring", tasks)))

    def images(self, size: int, copies: int) -> list[np.ndarray]:
        """A stack for each augmented copy."""
        plain = self._once(size, lambda: np.stack([framed(sample, size, True) for sample in self.cohort.samples]))
        return [self._once((size, number), partial(copy_of, plain, number, GROUND)) for number in range(copies)]

    def embeddings(self, network: "Network", copies: int) -> list[np.ndarray]:
        """For a frozen network, of each augmented copy."""
        from plaque_core.learning.networks import embed

        def embedded(number: int, images: np.ndarray) -> np.ndarray:
            def progress(done: int, total: int) -> None:
                self.workers.progress("Embedding", number * total + done, copies * total)

            return embed(network, images, progress, self.workers.count).astype(float)

        stacks = enumerate(self.images(network.design.size, copies))
        return [self._once((repr(network.design), n), partial(embedded, n, stack)) for n, stack in stacks]

    def _once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        if key not in self._kept:
            start = time.perf_counter()
            self._kept[key] = compute(), time.perf_counter() - start
        view, self.used[key] = self._kept[key]
        return view
