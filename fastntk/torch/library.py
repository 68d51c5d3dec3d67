"""PyTorch itself, or a message that says how to install it."""

from fastntk._arguments import checks
from fastntk._runtime import extras

torch = extras.require("torch", "torch")
nn = torch.nn


def check_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {checks.shown(module)}")
