"""Networks and Grad-CAM. Only resnet18 and vit-tiny have published weights here; the others run on random ones."""

import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from safetensors.torch import save_file
from torch import nn

from plaque_core.errors import Cancelled, PlaqueError
from plaque_core.learning import networks
from plaque_core.learning.catalogue import TRANSFER
from plaque_core.learning.networks import inference, training
from plaque_core.learning.networks.network import Network

GPUS = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")),
]
SCHEDULE = networks.Schedule(epochs=2, patience=2, learning_rate=1e-3, batch_size=8, from_scratch=False)


def clouds(count, size, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 9, 9), np.uint8)
    return np.stack([Image.fromarray(each).resize((size, size), Image.Resampling.BICUBIC) for each in coarse])


def examples(count=16, size=32, seed=0):
    classes = np.arange(count) % 2
    return clouds(count, size, seed) // 2 + (120 * classes[:, None, None]).astype(np.uint8), classes, np.ones(count)


def fitted(network, schedule=SCHEDULE, validation=None, progress=lambda *_: None):
    losses = []
    done = networks.fit(
        network, examples(), validation or examples(seed=1), schedule, progress, lambda *e: losses.append(e)
    )
    return done, losses


def plain_model(network):
    """The library's own model, with the same weights and the network's output layer."""
    name, size, state = network.design.architecture, network.design.size, network.body.state_dict()
    if name == "alexnet":
        model = torchvision.models.alexnet()
        model.classifier[-1] = nn.Identity()
    elif name.startswith("squeezenet"):
        model = torchvision.models.squeezenet1_1()
        model.classifier = nn.AdaptiveAvgPool2d(1)
    elif timm.is_model(name):
        fixed = {"img_size": size} if timm.get_pretrained_cfg(name).fixed_input_size else {}
        with torch.device("meta" if name.startswith(("vgg", "vit")) else "cpu"):  # spares their slow random start
            model = timm.create_model(name, num_classes=0, **fixed)
    else:
        return nn.Sequential(nn.Sequential(network.body.features, network.body.classifier), network.head)
    model.load_state_dict(state, assign=True)
    return nn.Sequential(model, network.head).eval()


def tokens(prefix):
    return lambda t: t[:, prefix:].unflatten(1, (round((t.shape[1] - prefix) ** 0.5), -1)).permute(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("name", "size", "layer", "reshape"),
    [
        ("resnet18", None, "layer4", None),
        ("vit-tiny", None, "blocks.11.norm1", tokens(1)),
        ("resnet50", 128, "layer4", None),
        ("vgg16", 96, "features", None),
        ("vgg19", 96, "features", None),
        ("densenet121", 128, "features", None),
        ("densenet169", 128, "features", None),
        ("inceptionv3", 171, "Mixed_7c", None),
        ("xception", 128, "act4", None),
        ("mobilenet", 128, "blocks", None),
        ("alexnet", None, "features", None),
        ("squeezenet", 128, "features", None),
        ("vit", 64, "blocks.11.norm1", tokens(1)),
        ("vit_small_patch14_reg4_dinov2", 84, "blocks.11.norm1", tokens(5)),
        ("swin_tiny_patch4_window7_224", None, "norm", lambda t: t.permute(0, 3, 1, 2)),
        ("cait_xxs24_224", 64, "blocks.23.norm1", tokens(0)),
        ("surinet", None, "0", None),
        ("cnn5", 32, "0", None),
        ("cnn15", None, "0", None),
    ],
)
def test_embeddings_and_gradcam_agree_with_the_librarys_model_under_pytorch_grad_cam(name, size, layer, reshape):
    network = networks.load_backbone(name, None if name in ("resnet18", "vit-tiny") else "random", "cpu", size=size)
    image, weight = clouds(1, network.design.size), np.random.default_rng(0).normal(size=network.width)
    network.set_head(np.stack([weight, -weight]), np.zeros(2))
    with torch.no_grad():
        embedding, cams = networks.explain(network, image, network.get_head()[0])
    model, number = plain_model(network).requires_grad_(False), int((cams[0] > 0).sum((1, 2)).argmax())
    mean, std = (torch.tensor(each)[:, None, None] for each in (network.design.mean, network.design.std))
    batch = ((torch.tensor(image)[:, None] / 255 - mean) / std).requires_grad_()
    with GradCAM(model, [model[0].get_submodule(layer)], reshape) as oracle:
        expected = oracle(batch, [ClassifierOutputTarget(number)])[0]
    ours = Image.fromarray(cams[0, number] / cams[0, number].max()).resize(expected.shape, Image.Resampling.BILINEAR)

    assert np.corrcoef(np.ravel(ours), expected.ravel())[0, 1] > 0.999
    assert embedding[0] @ weight == pytest.approx(
        oracle.outputs[0, 0].item(), abs=float(np.linalg.norm(embedding)) / 1000
    )


@pytest.mark.parametrize("name", ["pit_ti_224", "coat_lite_tiny"])
def test_a_family_that_ends_in_no_grid_gets_no_made_up_map(name):
    network = networks.load_backbone(name, "random", "cpu")

    with pytest.raises(PlaqueError, match="has no Grad-CAM"):
        networks.explain(network, clouds(1, 224), network.get_head()[0])


def test_every_short_name_has_published_weights():
    known = {*timm.list_models(pretrained=True), *torchvision.models.list_models()}

    assert set(TRANSFER.values()) <= known


def test_the_networks_from_scratch_have_the_papers_sizes():
    surinet = networks.load_backbone("surinet", device="cpu")
    depths = [networks.feature_maps(networks.load_backbone(f"cnn{n}"), clouds(1, 128)[0]) for n in (5, 9, 15)]

    assert sum(parameter.numel() for parameter in surinet.parameters()) == 1_685_474
    assert [[layer.shape[:2] for layer in maps] for maps in depths] == [
        [(32, 128)],
        [(32, 128), (64, 64), (128, 32)],
        [(32, 128), (64, 64), (128, 32), (128, 16), (128, 8), (128, 4)],
    ]


def test_a_hub_repository_gives_the_same_network_and_is_saved_whole(tmp_path):
    images, hub = clouds(9, 64), networks.load_backbone("hf-hub:timm/resnet18.a1_in1k", device="cpu", size=64)
    hub.save(tmp_path / "saved")
    expected = [
        networks.embed(networks.read_network(tmp_path / "saved", "cpu"), images[:4]),
        networks.embed(hub, images[4:]),
    ]
    named, threads = networks.load_backbone("resnet18", device="cpu", size=64), torch.get_num_threads()

    assert networks.embed(named, np.stack([images] * 3, -1)) == pytest.approx(np.vstack(expected), abs=1e-4)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("name", ["mobilenet", "squeezenet", "timm/resnet34.a1_in1k"])
def test_a_failed_download_is_an_error(name, tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", unreachable)
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", unreachable)
    monkeypatch.setattr("huggingface_hub.file_exists", lambda *_: True)

    with pytest.raises(PlaqueError, match=r"could not be downloaded \(no route\); give a file with --weights"):
        networks.load_backbone(name)


def test_local_weights_arrive_whole_or_not_at_all(tmp_path):
    model, images = timm.create_model("test_vit", num_classes=7).eval(), clouds(2, 160)
    state = model.state_dict()
    torch.save({"state_dict": {f"module.{name}": value for name, value in state.items()}}, tmp_path / "whole.pth")
    save_file({name: value for name, value in state.items() if "blocks.3" not in name}, tmp_path / "part.safetensors")
    network = networks.load_backbone("test_vit", tmp_path / "whole.pth", "cpu")
    expected = model.forward_head(model.forward_features(network.standardise(images)), pre_logits=True)

    assert networks.embed(network, images) == pytest.approx(expected.detach().numpy(), abs=1e-4)
    with pytest.raises(PlaqueError, match=r"part.safetensors is not for test_vit.*lacks blocks.3"):
        networks.load_backbone("test_vit", tmp_path / "part.safetensors")


def test_a_shallower_network_refuses_a_deeper_ones_weights(tmp_path):
    torch.save(timm.create_model("resnet34").state_dict(), tmp_path / "deep.pt")

    with pytest.raises(PlaqueError, match=r"also holds layer1.2"):
        networks.load_backbone("resnet18", tmp_path / "deep.pt")


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("write", [torch.save, lambda value, path: Path(path).write_bytes(pickle.dumps(value))])
def test_reading_a_file_runs_none_of_its_code(write, tmp_path):
    write({"fc.weight": Payload(str(tmp_path / "ran"))}, tmp_path / "model.pt")

    with pytest.raises(PlaqueError, match="holds more than tensors"):
        networks.import_network(tmp_path / "model.pt", "resnet18")
    assert not (tmp_path / "ran").exists()


def test_a_saved_network_cannot_point_elsewhere(tmp_path):
    network = networks.load_backbone("cnn5")
    network.design = replace(network.design, options={"checkpoint_path": str(tmp_path / "other")})
    network.save(tmp_path / "saved")

    with pytest.raises(PlaqueError, match="not a network that plaque saved"):
        networks.read_network(tmp_path / "saved")


@pytest.mark.parametrize(("name", "message"), [("resnt50", "is resnet50 meant"), ("resnet50.v9", "no weights tagged")])
def test_unknown_names(name, message):
    with pytest.raises(PlaqueError, match=message):
        networks.load_backbone(name)


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_the_order_of_devices(cuda, mps, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    assert networks.choose_device().type == chosen
    if not cuda:
        with pytest.raises(PlaqueError, match="no cuda device"):
            networks.choose_device("cuda")


def limit_memory(monkeypatch, most):
    forward = Network.forward

    def limited(self, batch):
        if len(batch) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, batch)

    monkeypatch.setattr(Network, "forward", limited)


def test_running_out_of_memory_lowers_the_batch_and_changes_no_result(monkeypatch):
    network, images = networks.load_backbone("test_vit", "random", "cpu", size=32), clouds(11, 32)
    expected, losses = networks.embed(network, images), fitted(network)[1]
    monkeypatch.setattr(inference, "_CPU_BATCH", 1000)  # so that batches go in turn, as on a GPU
    limit_memory(monkeypatch, 3)

    assert networks.embed(network, images) == pytest.approx(expected, abs=1e-5)
    assert np.array(fitted(network)[1]) == pytest.approx(np.array(losses), abs=1e-3)
    limit_memory(monkeypatch, 0)
    with pytest.raises(PlaqueError, match="no memory for even one image"):
        networks.embed(network, images)


def test_half_precision_gives_the_same_maps_and_falls_back_on_overflow(monkeypatch):
    """The GPU's autocast, run by the CPU's kernels."""
    network, images = networks.load_backbone("vit-tiny", device="cpu", size=64), clouds(1, 64)
    huge = networks.load_backbone("cnn7", device="cpu", size=16)
    huge.body.features[0].weight *= 1e6
    weight = np.random.default_rng(0).normal(0, 0.01, (4, network.width))
    cams, embedding = networks.explain(network, images, weight)[1], networks.embed(huge, images)
    monkeypatch.setattr(inference, "mixed_precision", lambda device: torch.autocast("cpu", torch.float16))
    half = networks.explain(network, images, weight)[1]

    assert 0.99 < np.corrcoef(half.ravel(), cams.ravel())[0, 1] < 1
    assert embedding.max() > 65504
    assert (networks.embed(huge, images) == embedding).all()


def test_training_learns_repeats_and_leaves_its_start_alone():
    start, (images, classes, _) = networks.load_backbone("cnn7", device="cpu", size=32), examples(seed=2)
    before, schedule = networks.embed(start, images), replace(SCHEDULE, epochs=8, from_scratch=True)
    (network, losses), again = fitted(start, schedule), fitted(start, schedule)[1]

    assert (network.head(torch.tensor(networks.embed(network, images))).argmax(1).numpy() == classes).all()
    assert losses == again
    assert (networks.embed(start, images) == before).all()


def test_training_stops_early_and_keeps_its_best_epoch():
    images, classes, weights = examples()
    wrong, schedule = (images, 1 - classes, weights), replace(SCHEDULE, epochs=50, from_scratch=True)
    network, losses = fitted(networks.load_backbone("cnn7", device="cpu", size=32), schedule, wrong)
    best = min(losses, key=lambda epoch: epoch[2])

    assert len(losses) == best[0] + 2 < 50
    assert training._loss(network, wrong) == pytest.approx(best[2])


def test_progress_stops_the_work():
    def stop(done, total):
        raise Cancelled

    network = networks.load_backbone("cnn5", size=32)
    for work in (lambda: fitted(network, progress=stop), lambda: networks.embed(network, clouds(40, 32), stop)):
        with pytest.raises(Cancelled):
            work()
    assert len(networks.embed(network, clouds(40, 32))) == 40


@pytest.mark.parametrize("name", ["resnet18", "vit-tiny"])
@pytest.mark.parametrize("device", GPUS)
def test_a_gpu_gives_the_cpus_embeddings_and_maps(name, device):
    on_cpu, on_gpu = (networks.load_backbone(name, device=each) for each in ("cpu", device))
    images, weight = clouds(150, 224), np.random.default_rng(0).normal(0, 0.01, (2, on_cpu.width))
    pairs = zip(networks.explain(on_cpu, images, weight), networks.explain(on_gpu, images, weight), strict=True)

    assert on_gpu.device.type == device
    assert all(np.corrcoef(a.ravel(), b.ravel())[0, 1] > 0.99 for a, b in pairs)


@pytest.mark.parametrize("device", GPUS)
def test_a_network_trained_on_a_gpu_works_on_the_cpu(device, tmp_path):
    network, _ = fitted(
        networks.load_backbone("surinet", device=device), replace(SCHEDULE, epochs=15, patience=15, from_scratch=True)
    )
    network.save(tmp_path / "saved")
    network, (images, classes, _) = networks.read_network(tmp_path / "saved", "cpu"), examples(seed=2)

    assert (network.head(torch.tensor(networks.embed(network, images))).argmax(1).numpy() == classes).mean() > 0.85
