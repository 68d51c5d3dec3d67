"""`torch.gram`. The gradients' own accuracy is tested in tests/gram/test_gradient.py."""

import numpy as np
import pytest
import torch

from fastntk import NNGP, NTK, Laplace, Matern
from fastntk.torch import gram

KERNELS = [
    NTK(3),
    NTK(2, 0.5, activation="gelu", bias_var=0.1, layer_norm=True),
    (NTK(2, bias_var=0.2) * Laplace(2) + Matern(1.5) + 1).normalized(),
]


def rows(count, seed=0, dtype=torch.float64):
    values = np.random.default_rng(seed).standard_normal((count, 3))
    return torch.tensor(values, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_gradcheck(kernel):
    assert torch.autograd.gradcheck(lambda X: gram(kernel, X), rows(4))
    assert torch.autograd.gradcheck(lambda X, Y: gram(kernel, X, Y), (rows(4), rows(3, 1)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_the_type_is_kept(dtype):
    X = rows(5, dtype=dtype)
    matrix = gram(NTK(2), X, np.ones((2, 3)))
    matrix.sum().backward()
    assert matrix.dtype == X.grad.dtype == dtype
    exact = NTK(2).gram(X, np.ones((2, 3)))
    np.testing.assert_allclose(matrix.detach().double(), exact, rtol=torch.finfo(dtype).eps)


def test_torch_func():
    X, Y = rows(3).detach(), rows(4, 1).detach()

    def matrix(X):
        return gram(KERNELS[2], X, Y)

    by_rows = torch.autograd.functional.jacobian(matrix, X)
    torch.testing.assert_close(torch.func.jacrev(matrix)(X), by_rows)
    torch.testing.assert_close(torch.func.grad(lambda X: matrix(X).sum())(X), by_rows.sum((0, 1)))


def test_refusals():
    with pytest.raises(ValueError, match="activation elu has no gradient"):
        gram(NNGP(2, activation="elu") + 1, rows(2))
    assert gram(NNGP(2, activation="elu"), rows(2).detach()).shape == (2, 2)
    with pytest.raises(ValueError, match=r"overflows torch\.float16"):
        gram(NTK(2), torch.full((1, 3), 200, dtype=torch.float16))
    X = rows(2)
    (slopes,) = torch.autograd.grad(gram(NTK(2), X).sum(), X, create_graph=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        slopes.sum().backward()


def test_vmap_goes_one_by_one_and_the_forward_mode_is_refused():
    X = torch.randn(3, 4, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    of_rows = torch.func.grad(lambda rows: gram(NTK(2), rows).sum())
    assert torch.equal(torch.func.vmap(of_rows)(X), torch.stack([of_rows(rows) for rows in X]))
    with pytest.raises(RuntimeError, match="no forward mode"):
        torch.func.jvp(lambda rows: gram(NTK(2), rows), (X[0],), (X[1],))
