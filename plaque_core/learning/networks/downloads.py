"""Fetching published weights, and failing at once where there is no network."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import shorten

import huggingface_hub as hub
import timm
from huggingface_hub.errors import HfHubHTTPError

from plaque_core.errors import PlaqueError
from plaque_core.learning.catalogue import HUB, architecture_of


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        if repository := _repository(architecture_of(name)):
            _reach_hub(repository)
        yield
    except Exception as error:  # each of three download clients has its own
        cause = shorten(str(error).split(". ")[0], 160, placeholder=" ...").rstrip(".") or type(error).__name__
        raise PlaqueError(
            f"The weights of {name} could not be downloaded ({cause}); give a file with --weights.", "weights"
        ) from error


def _reach_hub(repository: str) -> None:
    """Ask once for a repository that is not in the cache. A download would go on trying for most of a minute."""
    if not any(Path(hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}").glob("snapshots/*/*")):
        with suppress(HfHubHTTPError):  # the hub has answered, and the download will say what
            hub.file_exists(repository, "config.json")


def _repository(architecture: str) -> str | None:
    if architecture.startswith(HUB):
        return architecture.removeprefix(HUB).partition("@")[0]
    return getattr(timm.get_pretrained_cfg(architecture), "hf_hub_id", None)
