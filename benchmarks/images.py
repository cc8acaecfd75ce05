"""MNIST and Fashion-MNIST, where their files are at hand, and distorted copies of them."""

import gzip
from pathlib import Path

import numpy as np
from scipy import ndimage

_FASHION = Path("/usr/share/datasets/fashion-mnist")  # of Debian's dataset-fashion-mnist


def digits(folder):
    """Training images and labels, then test images and labels; or None."""
    if not (path := folder / "data" / "mnist" / "mnist.npz").exists():
        return None
    return [np.load(path)[name] for name in ("x_train", "y_train", "x_test", "y_test")]


def fashion():
    def read(name, offset):
        raw = gzip.decompress((_FASHION / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=offset)

    return _FASHION.exists() and [
        array
        for part in ("train", "t10k")
        for array in (
            read(f"{part}-images-idx3", 16).reshape(-1, 28, 28),
            read(f"{part}-labels-idx1", 8),
        )
    ]


def halved(images):
    """As rows of 14x14 pixels."""
    rows = images[:, ::2].astype(np.uint16) + images[:, 1::2]
    return ((rows[:, :, ::2] + rows[:, :, 1::2]) // 4).astype(np.uint8).reshape(len(images), -1)


def distorted(images, random, group=250):
    """Each group of images under its own small affine map and smooth displacement."""
    found, grid = np.empty_like(images), np.indices((28, 28)) - 13.5
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    for rows in np.array_split(random.permutation(len(images)), len(images) // group):
        wobble = ndimage.gaussian_filter(random.normal(size=(2, 28, 28)), (0, 5, 5)) * 10
        linear = np.eye(2) + random.normal(0, 0.07, (2, 2))
        places = np.tensordot(linear, grid, 1) + wobble + random.normal(14.5, 0.7, (2, 1, 1))
        (down, across), (a, b) = np.divmod(places.clip(0, 28.99), 1)
        down, across, source = down.astype(int), across.astype(int), padded[rows]
        found[rows] = sum(
            source[:, down + i, across + j] * (abs(1 - i - a) * abs(1 - j - b)).astype("f")
            for i in (0, 1)
            for j in (0, 1)
        )
    return found


def jittered(images, random):
    """Each image perhaps mirrored, and moved by up to a pixel."""
    found = np.where(random.random((len(images), 1, 1)) < 0.5, images, images[:, :, ::-1])
    for axis in (1, 2):
        moves = random.choice([-1, 0, 1], len(images), p=[0.15, 0.7, 0.15])
        for move in (-1, 1):
            found[moves == move] = np.roll(found[moves == move], move, axis)
    return found


def with_edges(images):
    """Each pixel's root and its steps to two neighbours, in an image of 56x56."""
    roots = np.sqrt(np.arange(256) * 255).astype(np.int16)[images]
    down, across = (abs(roots - np.roll(roots, 1, axis)) for axis in (1, 2))
    planes = np.stack([images, roots, down, across], -1).astype(np.uint8)
    return planes.reshape(-1, 28, 28, 2, 2).swapaxes(2, 3).reshape(len(images), -1)
