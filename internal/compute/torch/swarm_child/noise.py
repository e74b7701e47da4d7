"""Numbers for the probes: some that every machine draws alike, and a name for those that it may not."""

from __future__ import annotations

import platform
import sys
import zlib
from functools import cache

import torch

PRIME = (1 << 31) - 1
PERIOD = 65537  # a prime, so that no two rows of a matrix begin at the same place in the cycle

# The libraries whose versions decide what a seeded augmentation does.
AUGMENTERS = ("torch", "torchvision", "torchaudio", "numpy", "PIL", "cv2", "albumentations", "kornia", "transformers")


def noise_at(places: torch.Tensor) -> torch.Tensor:
    """Hashes integers to float64 values of mean 0 and variance 1, with no generator and no rounding to differ in."""
    h = places % PRIME
    for constant in (1_234_567_891, 987_654_323, 1_357_924_681):
        h = (h + constant) % PRIME
        h = h * h % PRIME
    return (h.double() / PRIME - 0.5) * 12**0.5


@cache
def cycle() -> torch.Tensor:
    return noise_at(torch.arange(PERIOD, device="cpu")).float().repeat(2)


def noise(count: int, salt: str) -> torch.Tensor:
    """Returns count such values as float32. The caller must not write to them."""
    start = checksum(salt) % PERIOD
    period = cycle()[start : start + PERIOD]
    return (period if count <= PERIOD else period.repeat(count // PERIOD + 1))[:count]


def checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def generators(device: str = "cpu") -> str:
    """Returns a word that two machines share only if one seed should give both the same random numbers."""
    versions = [str(getattr(sys.modules.get(name), "__version__", "")) for name in AUGMENTERS]
    return f"{checksum(repr([device, sys.platform, platform.machine(), sys.version_info[:2], versions])):08x}"
