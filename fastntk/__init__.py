"""Coefficients, spectra, learning curves and Gram matrices of neural tangent kernels and others."""

import importlib
from typing import TYPE_CHECKING, Any

from fastntk._runtime import interrupts as _interrupts
from fastntk._runtime.version import __version__
from fastntk.kernels import registry as _registry

if TYPE_CHECKING:
    from fastntk import reference
    from fastntk.asymptotic import AsymptoticSeries, asymptotic_series
    from fastntk.kernels.base import Kernel
    from fastntk.kernels.convolutional import ConvNNGP, ConvNTK
    from fastntk.kernels.exp_power import ExpPower, Laplace
    from fastntk.kernels.formula import Formula
    from fastntk.kernels.gram_kernel import GramKernel
    from fastntk.kernels.matern import Matern
    from fastntk.kernels.networks import NNGP, NTK
    from fastntk.kernels.networks.activations.own import Activation
    from fastntk.kernels.networks.phases import Phase, edge_of_chaos, phase
    from fastntk.kernels.polynomial import Polynomial
    from fastntk.learning.curve import LearningCurve, learning_curve
    from fastntk.learning.data import DataCurve, data_curve
    from fastntk.learning.model import Model, fit
    from fastntk.learning.training import TrainingCurve, training_curve
    from fastntk.rkhs import Comparison, compare
    from fastntk.spectrum.asymptotics import Asymptotics
    from fastntk.spectrum.multiplicity import multiplicities
    from fastntk.stable import stable_density
    from fastntk.validation import Report, validate

__all__ = [
    "NNGP",
    "NTK",
    "Activation",
    "AsymptoticSeries",
    "Asymptotics",
    "Comparison",
    "ConvNNGP",
    "ConvNTK",
    "DataCurve",
    "ExpPower",
    "Formula",
    "GramKernel",
    "Kernel",
    "Laplace",
    "LearningCurve",
    "Matern",
    "Model",
    "Phase",
    "Polynomial",
    "Report",
    "TrainingCurve",
    "__version__",
    "asymptotic_series",
    "compare",
    "data_curve",
    "edge_of_chaos",
    "fit",
    "learning_curve",
    "multiplicities",
    "phase",
    "reference",
    "stable_density",
    "training_curve",
    "validate",
]

# Names are imported on first use, so that `fastntk --help` does not wait for Numba.
_SUBMODULES = (
    "campaign",
    "extend",
    "layers",
    "paper",
    "plots",
    "proof",
    "reference",
    "sklearn",
    "torch",
)
_HOMES = {
    "Activation": "kernels.networks.activations.own",
    "AsymptoticSeries": "asymptotic",
    "asymptotic_series": "asymptotic",
    "Asymptotics": "spectrum.asymptotics",
    "Phase": "kernels.networks.phases",
    "phase": "kernels.networks.phases",
    "edge_of_chaos": "kernels.networks.phases",
    "GramKernel": "kernels.gram_kernel",
    "Kernel": "kernels.base",
    "ConvNNGP": "kernels.convolutional",
    "ConvNTK": "kernels.convolutional",
    "Formula": "kernels.formula",
    "Polynomial": "kernels.polynomial",
    "LearningCurve": "learning.curve",
    "learning_curve": "learning.curve",
    "DataCurve": "learning.data",
    "data_curve": "learning.data",
    "Model": "learning.model",
    "fit": "learning.model",
    "TrainingCurve": "learning.training",
    "training_curve": "learning.training",
    "Comparison": "rkhs",
    "compare": "rkhs",
    "multiplicities": "spectrum.multiplicity",
    "stable_density": "stable",
    "Report": "validation",
    "validate": "validation",
}


@_interrupts.deferred()
def _imported(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"fastntk.{name}")
    if name in _HOMES:
        value = getattr(importlib.import_module(f"fastntk.{_HOMES[name]}"), name)
    elif name in __all__:
        value = _registry.by_name(name)
    else:
        raise AttributeError(f"module 'fastntk' has no attribute {name!r}")
    return value


def __getattr__(name: str) -> Any:
    globals()[name] = value = _imported(name)
    return value


def __dir__() -> list[str]:
    need_extras = {"proof", "sklearn", "torch"}  # even to be imported
    return sorted({*__all__, *_SUBMODULES} - need_extras)
