"""Which ratio decides a comparison."""

from fastntk.kernels.base import Kernel
from fastntk.kernels.operations import are_proportional
from fastntk.rkhs.densities import DensityRatio, Mixture
from fastntk.rkhs.search import Ratio
from fastntk.rkhs.sequences import CoefficientRatio, ConstantRatio, EigenvalueRatio
from fastntk.rkhs.tables import TableRatio


def _on_euclidean_space(a: Kernel, b: Kernel) -> DensityRatio:
    first = a._stable_mixture()
    second = b._stable_mixture()
    if first and second:
        mixtures = Mixture(*first), Mixture(*second)
        if mixtures[0].stability != mixtures[1].stability:
            return DensityRatio(*mixtures)
    raise ValueError(
        "domain='euclidean' takes two exponential power kernels with different gamma < 2, "
        f"not {a} and {b}"
    )


def _on_spheres(a: Kernel, b: Kernel, dim: int | None) -> Ratio:
    purpose = "comparison" if dim is None else "eigenvalues"
    a._require(purpose)
    b._require(purpose)
    if are_proportional(a, b):
        return ConstantRatio(a, b, dim)
    first = a._expansion
    second = b._expansion
    if not (first.has_tail and second.has_tail):
        return TableRatio(first, second, dim)
    first.source.require(purpose)
    second.source.require(purpose)
    if dim is None:
        return CoefficientRatio(first, second)
    return EigenvalueRatio(first, second, dim)


def deciding(a: Kernel, b: Kernel, dim: int | None, domain: str) -> Ratio:
    """Return the ratio whose suprema are the constants of a comparison."""
    if domain != "euclidean":
        return _on_spheres(a, b, dim)
    if dim is not None:
        raise ValueError("dim must be None for domain='euclidean', where one C serves every dim")
    return _on_euclidean_space(a, b)
