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
        _reach_hub(architecture_of(name))
        yield
    except Exception as error:  # each of three download clients has its own
        cause = shorten(str(error).split(". ")[0], 160, placeholder=" ...").rstrip(".") or type(error).__name__
        raise PlaqueError(
            f"The weights of {name} could not be downloaded ({cause}); give a file with --weights.", "weights"
        ) from error


def _reach_hub(architecture: str) -> None:
    """Ask once for a repository that is not in the cache. A download would go on trying for most of a minute."""
    if architecture.startswith(HUB):
        repository = architecture.removeprefix(HUB).partition("@")[0]
    else:
        repository = timm.is_model(architecture) and timm.get_pretrained_cfg(architecture).hf_hub_id
    if repository and not any(Path(hub.constants.HF_HUB_CACHE, _folder(repository)).glob("snapshots/*/*")):
        with suppress(HfHubHTTPError):  # the hub has answered, and the download will say what
            hub.file_exists(repository, "config.json")


def _folder(repository: str) -> str:
    return "--".join(["models", *repository.split("/")])
