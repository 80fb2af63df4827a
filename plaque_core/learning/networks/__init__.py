"""Neural networks on uint8 images. All of torch lives here, and needs only timm and what that brings."""

import ctypes
import sys
from importlib.util import find_spec

from plaque_core.errors import PlaqueError

if not all(map(find_spec, ("torch", "torchvision", "timm", "safetensors"))):
    raise PlaqueError('A network needs torch and timm: install napari-plaque with its "deep" extra.', "no_torch")

# Mesa, which draws napari on Linux, exports an LLVM. Loading Triton's own beside it kills the process, and
# torchvision does that on import. Only `torch.compile` needs Triton, so where it cannot load it counts as absent.
if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]

from plaque_core.learning.networks.backbones import import_network, load_backbone, read_network
from plaque_core.learning.networks.devices import choose_device
from plaque_core.learning.networks.inference import embed, explain, feature_maps
from plaque_core.learning.networks.network import Network
from plaque_core.learning.networks.training import Schedule, fit

__all__ = [
    "Network",
    "Schedule",
    "choose_device",
    "embed",
    "explain",
    "feature_maps",
    "fit",
    "import_network",
    "load_backbone",
    "read_network",
]
