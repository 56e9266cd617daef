"""How much fits on a GPU."""

from typing import Any


def fitting(device: Any, bytes_each: float, most: int) -> int:
    """Return how many items of this size a torch device has room for now, from 1 to `most`."""
    import torch

    if torch.device(device).type != "cuda":
        return most
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    free = torch.cuda.mem_get_info(device)[0] + cached
    return max(min(int(free // bytes_each), most), 1)
