"""Names and files to networks. Weights arrive whole or not at all: nothing starts at random unless it is asked to."""

import json
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError, safe_open
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import load_model_config_from_hf

from plaque_core.errors import PlaqueError
from plaque_core.learning.catalogue import HUB, RANDOM, SCRATCH, TRANSFER, Device, architecture_of
from plaque_core.learning.networks import bodies
from plaque_core.learning.networks.devices import choose_device, seeded
from plaque_core.learning.networks.downloads import downloading
from plaque_core.learning.networks.network import Design, Network
from plaque_core.learning.networks.weights import fill, read_state

_TORCHVISION = ("alexnet", "squeezenet1_0", "squeezenet1_1")
_MAX_SIZE = 1024


def load_backbone(
    name: str, weights: str | Path | None = None, device: Device = "auto", seed: int = 0, size: int | None = None
) -> Network:
    """Return a network by its short name, timm name or `hf-hub:owner/name`, with its published weights from the hub.

    `weights` is a local state dict to take instead, or "random". SuriNet and CNN5 to CNN15 start from `seed`.
    `size` is the side of its input, if not the published one.
    """
    design, place = _sized(design_of(name), size, None, None), choose_device(device)
    with seeded(seed, place):
        if weights is None and design.architecture not in SCRATCH:
            with downloading(name):
                body = _body(design, source=architecture_of(name))
        else:
            body = _body(design)
        if weights is not None and str(weights) != RANDOM:
            fill(body, read_state(Path(weights)), Path(weights), design)
        return _network(body, design).placed(place)


def read_network(path: Path, device: Device = "auto") -> Network:
    """Read what `Network.save` wrote. It needs no download."""
    place, state = choose_device(device), read_state(path)
    try:
        with safe_open(path, "pt") as file:
            stored = Design(**json.loads(file.metadata()["design"]))
        if "/" in stored.architecture or any(map(_names_a_source, stored.options)):
            raise ValueError("it points to other weights")
        design = replace(
            _sized(design_of(stored.architecture), stored.size, stored.mean, stored.std), options=stored.options
        )
        network = _network(_body(design), design)
        network.set_head(state["head.weight"].numpy(), state["head.bias"].numpy())
        network.load_state_dict(state)
    except (SafetensorError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise PlaqueError(f"{path} is not a network that plaque saved, or it is damaged.", "model") from error
    return network.placed(place)


def import_network(
    path: Path,
    name: str,
    size: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> Network:
    """Take a timm model's state dict with its trained output layer. A single logit scores the second of two classes."""
    design, state = _sized(design_of(name), size, mean, std), read_state(path)
    layer = getattr(timm.get_pretrained_cfg(design.architecture, allow_unregistered=True), "classifier", None)
    if f"{layer}.weight" not in state:
        raise PlaqueError(f"{path} has no output layer of timm's {design.architecture}.", "weights")
    weight = state[f"{layer}.weight"].float().flatten(1).numpy()
    bias = state.get(f"{layer}.bias", torch.zeros(len(weight))).float().numpy()
    whole, headless = _body(design, len(bias)).eval().requires_grad_(False), _body(design)
    for body in (whole, headless):
        fill(body, state, path, design)
    network, signs = _network(headless, design), np.array([-0.5, 0.5], np.float32)
    probe = network.standardise(np.random.default_rng(0).integers(0, 256, (1, 32, 32), np.uint8))
    embedding, scores = network(probe).numpy(), whole(probe).numpy()
    if network.width != weight.shape[1] or not np.allclose(embedding @ weight.T + bias, scores, 1e-3, 1e-3):
        raise PlaqueError(f"{design.architecture} does not end in one linear layer, so it cannot be imported.")
    network.set_head(*((signs[:, None] * weight, signs * bias) if len(bias) == 1 else (weight, bias)))
    return network


def design_of(name: str) -> Design:
    """The input that a network's published weights were trained on, but no wider than 224 for DINOv2's 518."""
    architecture = architecture_of(name)
    if architecture.startswith(HUB):
        return _from_hub(architecture)
    if architecture in SCRATCH:
        return Design(architecture, 128, (0.5,) * 3, (0.25,) * 3)
    if architecture in _TORCHVISION:
        return Design(architecture, 224, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    try:
        published: Any = timm.is_model(architecture) and timm.get_pretrained_cfg(architecture)
    except RuntimeError as error:
        raise PlaqueError(f"timm has no weights tagged as {name}.", "model") from error
    if not published:
        near = get_close_matches(architecture, [*TRANSFER, *SCRATCH, *timm.list_models()], 1)
        raise PlaqueError(f"No model is named {name}" + (f"; is {near[0]} meant?" if near else "."), "model")
    size = 224 if "dinov2" in architecture else published.input_size[-1]
    tagged = ".".join(filter(None, (published.architecture, published.tag)))
    return Design(tagged, size, tuple(published.mean), tuple(published.std))


def _from_hub(name: str) -> Design:
    with downloading(name):
        published, architecture, options = load_model_config_from_hf(name.removeprefix(HUB))
        size = 224 if "dinov2" in architecture else published["input_size"][-1]
        kept = {key: value for key, value in options.items() if not _names_a_source(key)}
        return Design(architecture, size, tuple(published["mean"]), tuple(published["std"]), kept)


def _names_a_source(option: str) -> bool:
    return option.startswith(("pretrained", "checkpoint_path", "cache_dir"))


def _sized(design: Design, size: int | None, mean: Sequence[float] | None, std: Sequence[float] | None) -> Design:
    design = replace(design, size=size or design.size, mean=tuple(mean or design.mean), std=tuple(std or design.std))
    if not (0 < design.size <= _MAX_SIZE and len(design.mean) == len(design.std) == 3 and min(design.std) > 0):
        raise PlaqueError(f"A network needs a size of up to {_MAX_SIZE}, three means and three positive deviations.")
    return design


def _body(design: Design, classes: int = 0, source: str | None = None) -> Any:
    """With the weights published under the name `source`, or else untrained."""
    name = design.architecture
    if name in SCRATCH:
        return bodies.surinet() if name == "surinet" else bodies.plain_cnn(int(name.removeprefix("cnn")))
    if name in _TORCHVISION:
        return bodies.from_torchvision(name, pretrained=bool(source))
    fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    options: dict[str, Any] = design.options | {"num_classes": classes, "img_size": design.size if fixed else None}
    return timm.create_model(source or name, pretrained=bool(source), **options)


def _network(body: Any, design: Design) -> Network:
    try:
        return Network(body, design)
    except (RuntimeError, TypeError, AssertionError, AttributeError, IndexError) as error:
        raise PlaqueError(f"{design.architecture} cannot embed images of {design.size} pixels.", "model") from error
