"""The widgets on a slide far larger than memory allows, and on two slides at once."""

import threading
import tracemalloc

import numpy as np
import zarr
from planted import GLASS, two_textures

from plaque_core.histology import texture

CLUSTERS = "3 Clusters"


def lazy_level(block, factor):
    """Of a 40,000 × 60,000 slide at 0.25 µm, with a block that was drawn at 2 µm near its far corner."""
    level = zarr.create_array(
        {}, shape=(40_000 // factor, 60_000 // factor, 3), chunks=(512, 512, 3), dtype="uint8", fill_value=GLASS
    )
    pixels = (
        block.repeat(8 // factor, 0).repeat(8 // factor, 1) if factor < 8 else block[:: factor // 8, :: factor // 8]
    )
    top, left = 32_000 // factor, 52_000 // factor
    level[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
    return level


def test_a_slide_of_7_gigabytes_gets_coarse_layers_in_little_memory(window):
    levels = [lazy_level(two_textures(2), factor) for factor in (1, 4, 32)]
    window.viewer.add_image(levels, rgb=True, scale=(0.25, 0.25), units="µm")
    window.widget(CLUSTERS).session.set(k=2, max_k=3)

    tracemalloc.start()
    window.press(CLUSTERS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    clusters = window.layer("clusters").data
    assert clusters.shape == (100, 150) and np.bincount(clusters.ravel())[1:].tolist() == [36, 12]
    assert (clusters[82:88, 132:134] == 2).all()
    assert max(layer.data.size for layer in window.viewer.layers[1:]) <= 1250 * 1875
    assert peak < 500e6


def test_a_result_never_lands_on_a_slide_that_was_opened_meanwhile(window, monkeypatch):
    started, opened, real = threading.Event(), threading.Event(), texture._measure_block
    monkeypatch.setattr(texture, "_measure_block", lambda *a: started.set() or (opened.wait(30) and real(*a)))
    window.viewer.add_image(two_textures(2), name="first")
    window.widget(CLUSTERS).session.set(k=2, max_k=3)
    window.widget(CLUSTERS).run_button.click()
    window.qtbot.waitUntil(started.is_set, timeout=60_000)

    window.viewer.add_image(two_textures(6), name="second")
    opened.set()
    window.settle()
    window.press(CLUSTERS)

    rough = {layer.name: (layer.data == 2).sum() for layer in window.viewer.layers if "clusters" in layer.name}
    assert rough.pop("clusters (second)") == 36 and set(rough.values()) <= {12} and not window.errors
