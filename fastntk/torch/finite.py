"""`empirical`: the tangent kernel of a finite network, from its own gradients."""

import math
from typing import Any

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk.torch.library import check_module, nn, torch

_BLOCK_BYTES = 1 << 28  # of the gradients of one block of rows
_OF_THE_BATCH = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd, nn.RReLU)


def _check_deterministic(module: Any) -> None:
    for name, part in module.named_modules():
        if part.training and isinstance(part, _OF_THE_BATCH) and getattr(part, "p", 1):
            raise ValueError(
                f"layer {name!r} ({type(part).__name__}) depends on chance or on the whole batch "
                "while it trains, so the module is no function of one row; call module.eval()"
            )


def _rows(name: str, rows: Any, module: Any, parameter: Any) -> Any:
    """Return rows on a parameter's device and in its type, unless they are a module's indices."""
    if not isinstance(rows, torch.Tensor):
        rows = torch.tensor(checks.numeric(name, rows, booleans=True))
    if rows.ndim < 2:
        raise ValueError(f"{name} must have one point to a row, not the shape {tuple(rows.shape)}")
    embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
    is_index = embeds and rows.dtype in (torch.int32, torch.int64)
    return rows.detach().to(parameter.device, rows.dtype if is_index else parameter.dtype)


def empirical(module: Any, X: Any, Y: Any = None) -> Any:
    """Return the finite network's own NTK, as a mean over its outputs.

    That is the inner product of an output's gradients at x and at y, by the parameters that have
    `requires_grad`. The module may be any function of one row that `torch.func` can differentiate
    and vmap. The result is a tensor of the parameters' type.
    Rows go in blocks, so that the gradients take under a gigabyte.

    Examples
    --------
    >>> import torch
    >>> fastntk.torch.empirical(torch.nn.Linear(2, 3), [[1.0, 2.0], [0.0, 1.0]])  # x·y + 1
    tensor([[6., 3.],
            [3., 2.]])
    """
    check_module(module)
    _check_deterministic(module)
    trained = {name: x.detach() for name, x in module.named_parameters() if x.requires_grad}
    if not trained:
        raise ValueError("module must have a parameter with requires_grad=True")
    first = next(iter(trained.values()))
    is_symmetric = Y is None or Y is X
    X = _rows("X", X, module, first)
    Y = X if is_symmetric else _rows("Y", Y, module, first)
    matrix = first.new_zeros(len(X), len(Y))
    if not matrix.numel():
        return matrix

    def outputs(parameters: dict[str, Any], row: Any) -> Any:
        batch = row[None].clone()  # as a first layer may work in place
        return torch.func.functional_call(module, parameters, (batch,)).reshape(-1)

    def gradients(rows: Any, k: int) -> list[Any]:
        of_row = torch.func.grad(lambda parameters, row: outputs(parameters, row)[k])
        try:
            by_name = torch.func.vmap(of_row, in_dims=(None, 0))(trained, rows)
        except RuntimeError as error:
            raise ValueError(f"module must be one that torch.func can vmap: {error}") from error
        return [part.reshape(len(rows), -1) for part in by_name.values()]

    height = math.ceil(_BLOCK_BYTES / sum(part.nbytes for part in trained.values()))
    with torch.no_grad():  # which leaves `torch.func.grad` its own gradients
        output_count = len(outputs(trained, X[0]))
        for k in range(output_count):
            for down in threads.spans(0, len(X), height):
                of_x = gradients(X[down], k)
                for across in threads.spans(0, down.stop if is_symmetric else len(Y), height):
                    of_y = of_x if is_symmetric and across == down else gradients(Y[across], k)
                    matrix[down, across] += sum(a @ b.T for a, b in zip(of_x, of_y, strict=True))
    if is_symmetric:
        matrix = matrix.tril() + matrix.tril(-1).T
    return matrix / output_count
