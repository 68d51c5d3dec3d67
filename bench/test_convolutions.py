"""Convolutional kernels"""

import timeit

import convolutions_in_jax
import numpy as np
import pytest

from fastntk import ConvNTK
from fastntk.layers import Conv, Dense, Erf, Flatten, GlobalAvgPool, Relu, myrtle

SIX = [Conv(), Relu()] * 6
STRIDED = [Conv(5, 2, "valid", bias_var=0.1), Erf()] * 2
POOLED = [GlobalAvgPool(), Dense()]
FLAT = [Flatten(), Dense()]
WORDS = '5×5 filters, stride 2, "valid", erf'
RACES = {  # the layers, the images' shape with their number first, and the peer's batches to try
    "six layers and a global pool": (SIX + POOLED, (64, 16, 16, 3), (1, 2, 4)),
    "the same": (SIX + POOLED, (24, 32, 32, 3), (1, 2)),
    "Myrtle-5": (myrtle(5), (32, 32, 32, 3), (1, 2)),
    "six layers and `Flatten`": (SIX + FLAT, (256, 32, 32, 3), (4, 8, 16, 32)),
    f"{WORDS}, a global pool": (STRIDED + POOLED, (64, 28, 28, 1), (1, 2, 4, 8)),
    f"{WORDS}, `Flatten`": (STRIDED + FLAT, (1024, 28, 28, 1), (16, 32, 64, 128)),
    "the same on sequences, a global pool": (STRIDED + POOLED, (64, 500, 4), (1, 2, 4, 8)),
    "the same on sequences, `Flatten`": (STRIDED + FLAT, (1024, 500, 4), (16, 32, 64, 128)),
    "four layers and a global pool": (SIX[:8] + POOLED, (128, 8, 8, 1), (2, 4, 8, 16)),
}


def quickest_peer(layers, images, batches):
    """Return the peer at the batch size that is quickest on a few blocks."""

    def seconds_an_entry(peer, batch):
        few = images[: 3 * batch]
        peer(few)
        return min(timeit.repeat(lambda: peer(few), number=1, repeat=2)) / batch**2

    peers = {batch: convolutions_in_jax.ntk(layers, batch) for batch in batches}
    batch = min(peers, key=lambda batch: seconds_an_entry(peers[batch], batch))
    return peers[batch], batch


@pytest.mark.parametrize("name", RACES)
def test_against_jax(race, name):
    layers, shape, batches = RACES[name]
    images = np.random.default_rng(0).standard_normal(shape)
    peer, batch = quickest_peer(layers, images, batches)

    def ours():
        return ConvNTK(layers, shape[1:]).gram(images)

    results = []
    our_time = race.best(ours)
    peer_time = race.once(lambda: results.append(peer(images)), "peer")
    np.testing.assert_allclose(ours(), results[0], atol=1e-7 * results[0].max())
    entries = len(images) * (len(images) + 1) / 2
    microseconds = float(f"{our_time / entries * 1e6:.3g}")
    detail = f"{microseconds:,g} µs an entry; the peer's blocks are {batch} × {batch}"
    sizes = "×".join(map(str, shape[1:]))
    race.faster(
        f"{name}, {len(images):,} of {sizes}, against `jax.jit`", our_time, peer_time, detail
    )


@pytest.mark.parametrize(
    ("name", "layers", "shape"),
    [
        ("six layers and `Flatten`", "[Conv(), Relu()] * 6 + [Flatten(), Dense()]", (50_000, 100)),
        ("Myrtle-5", "myrtle(5)", (500, 8)),
    ],
)
def test_memory(race, name, layers, shape):
    setup = (
        "from fastntk.layers import *\n"
        f"k = fastntk.ConvNTK({layers}, (32, 32, 3))\n"
        "generator = numpy.random.default_rng(0)\n"
        f"x = generator.integers(256, size=({shape[0]}, 32, 32, 3), dtype='uint8')\n"
        f"k.gram(x[:2]); out = numpy.ones({shape})"
    )
    idle, peak = race.peak(setup, f"k.gram(x, x[:{shape[1]}], out=out)")
    job = f"{name}, {shape[0]:,} × {shape[1]} images of 32×32×3 in `uint8`"
    race.record(f"memory beyond the inputs and the result: {job}", (peak - idle) / 1e6, " MB")
