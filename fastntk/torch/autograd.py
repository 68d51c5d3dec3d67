"""`gram`: a Gram matrix as a tensor, through which PyTorch can differentiate."""

from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime.types import Floats
from fastntk.kernels.gram_kernel import GramKernel, check_gram_kernel
from fastntk.torch.library import torch

# Work on whole matrices is left to NumPy. PyTorch's threads spin for a while after each operation
# of theirs, and would take the cores from ours.
_IN_NUMPY = {torch.float64: np.float64, torch.float32: np.float32}


def _array(tensor: Any) -> Any:
    dtype = tensor.dtype if tensor.dtype in _IN_NUMPY else torch.float32
    return tensor.detach().to("cpu", dtype).numpy()


def _like(model: Any, array: Floats, what: str) -> Any:
    """Return an array as a tensor of another's type and device, unless it overflows that type."""
    largest = torch.finfo(model.dtype).max
    is_narrower = largest < np.finfo(array.dtype).max
    if is_narrower and largest < abs(array).max(initial=0) < np.inf:
        raise ValueError(f"{what} overflows {model.dtype}; use a wider type, or shorter rows")
    array = array.astype(_IN_NUMPY.get(model.dtype, np.float32), copy=False)
    return torch.from_numpy(array).to(model.device, model.dtype)


def _one_by_one(function: Any, count: int, axes: Any, *arguments: Any) -> tuple[Any, int]:
    """Apply a function to each member of a batch of `torch.func.vmap`."""

    def member(n: int) -> list[Any]:
        pairs = zip(arguments, axes, strict=True)
        return [value if axis is None else value.select(axis, n) for value, axis in pairs]

    return torch.stack([function.apply(*member(n)) for n in range(count)]), 0


class _WeightedGradients(torch.autograd.Function):  # type: ignore[misc]
    """Σ_j weights[…, i, j]·∇ₓK(x_i, y_j). Without Y, each row is also the y of its column.

    As a function of its own, this serves `torch.func` too.
    """

    @staticmethod
    def forward(kernel: GramKernel, X: Any, Y: Any, weights: Any) -> Any:
        *outer, height, width = weights.shape
        sets = _array(weights).reshape(int(np.prod(outer)), height, width)

        def of_tile(rows: slice, columns: slice) -> Floats:
            if Y is None:
                mirrored = sets[:, columns, rows].swapaxes(1, 2)
                return np.asarray(np.add(sets[:, rows, columns], mirrored, dtype=float, order="C"))
            return np.asarray(sets[:, rows, columns])

        sums = kernel._gradient_sums(
            _array(X), None if Y is None else _array(Y), of_tile, len(sets)
        )
        return _like(X, sums, "the gradient").reshape(*outer, *X.shape)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Keep nothing."""

    @staticmethod
    def backward(ctx: Any, _: Any) -> None:
        raise RuntimeError("fastntk.torch.gram has first derivatives only")

    @staticmethod
    def vmap(info: Any, axes: Any, kernel: GramKernel, X: Any, Y: Any, weights: Any) -> Any:
        """Take many sets of weights at once, as `torch.func.jacrev` has them."""
        if any(axis is not None for axis in axes[:-1]):
            return _one_by_one(_WeightedGradients, info.batch_size, axes, kernel, X, Y, weights)
        return _WeightedGradients.apply(kernel, X, Y, weights.movedim(axes[-1], 0)), 0


class _Gram(torch.autograd.Function):  # type: ignore[misc]
    """The matrix. Its backward pass walks through the layers again, and so keeps only the rows."""

    @staticmethod
    def forward(kernel: GramKernel, X: Any, Y: Any) -> Any:
        dtype = _IN_NUMPY.get(X.dtype, np.float32)
        matrix = kernel.gram(_array(X), None if Y is None else _array(Y), dtype=dtype)
        return _like(X, matrix, "the Gram matrix")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.kernel, X, Y = inputs
        ctx.save_for_backward(X, Y)

    @staticmethod
    def backward(ctx: Any, weights: Any) -> tuple[None, Any, Any]:
        """K is symmetric, so its gradient in y is that in x with the two exchanged."""
        X, Y = ctx.saved_tensors
        if Y is None:
            return None, _WeightedGradients.apply(ctx.kernel, X, None, weights), None
        _, needs_x, needs_y = ctx.needs_input_grad
        of_x = _WeightedGradients.apply(ctx.kernel, X, Y, weights) if needs_x else None
        of_y = _WeightedGradients.apply(ctx.kernel, Y, X, weights.mT) if needs_y else None
        return None, of_x, of_y

    @staticmethod
    def vmap(info: Any, axes: Any, kernel: GramKernel, X: Any, Y: Any) -> Any:
        return _one_by_one(_Gram, info.batch_size, axes, kernel, X, Y)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> None:
        raise RuntimeError("fastntk.torch.gram has no forward mode; use jacrev or grad")


def _tensor(name: str, rows: Any) -> Any:
    if not isinstance(rows, torch.Tensor):
        return torch.tensor(checks.numeric(name, rows, booleans=True))
    if rows.is_complex() or rows.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor of real numbers")
    return rows


def gram(kernel: GramKernel, X: Any, Y: Any = None) -> Any:
    """Return `kernel.gram(X, Y)` as a tensor that is differentiable in X and Y, once.

    It is computed on the processor in float64, and has the type and the device of the tensors.
    Where the kernel has a cusp, as a ReLU NTK has at parallel rows, the gradient is its mean over
    the directions around that point.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([[1.0, 0.0]], requires_grad=True)
    >>> fastntk.torch.gram(fastntk.NNGP(1), x, torch.tensor([[0.0, 1.0]])).backward()
    >>> x.grad  # 1/π along x, and 1/2 toward y
    tensor([[0.3183, 0.5000]])
    """
    kernel = check_gram_kernel("kernel", kernel)
    given = [X] if Y is None or Y is X else [X, Y]
    tensors = [_tensor(name, rows) for name, rows in zip("XY", given, strict=False)]
    # An array or a list follows the tensor beside it.
    leaders = [rows for rows in given if isinstance(rows, torch.Tensor)] or tensors
    dtype = torch.promote_types(leaders[0].dtype, leaders[-1].dtype)
    if not dtype.is_floating_point:
        dtype = torch.float64
    left, *right = (tensor.to(leaders[0].device, dtype) for tensor in tensors)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        kernel._check_gradients()
    return _Gram.apply(kernel, left, right[0] if right else None)
