"""Torch's global generators, from which first weights and dropout are drawn."""

from contextlib import AbstractContextManager

import torch


def own_generators(device: torch.device) -> AbstractContextManager[None]:
    """Put back afterwards the state of the CPU's generator, and of this device's."""
    return torch.random.fork_rng(devices=[device] * (device.type == "cuda"))


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed those two, and no other device's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
