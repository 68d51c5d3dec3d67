"""The kernels for scikit-learn, with their gradients. They need the `sklearn` extra.

They serve `GaussianProcessRegressor` and `GaussianProcessClassifier`, and as the `kernel` of `SVC`
and `KernelRidge`, which call them once for a whole matrix. As everywhere in scikit-learn, gradients
are with respect to the logarithms of the hyperparameters, and bounds of "fixed" hold one still. A
parameter of 0 has no logarithm and stays fixed, so start it above 0 to tune it. One that is given
by keyword only, such as `weight_var`, is tuned if you give it a value or bounds, and is None
otherwise. Each entry of a list is tuned by itself, unless one of them is 0, and may have bounds of
its own. Every class also takes `normalized=True`.

Examples
--------
>>> from sklearn.gaussian_process import GaussianProcessRegressor
>>> model = GaussianProcessRegressor(fastntk.sklearn.NTK(depth=2, beta=1.0), optimizer=None)
>>> model.fit([[0.0], [1.0]], [3.0, 5.0]).predict([[1.0]]).round(6)
array([5.])
"""

import functools
import inspect
import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastntk._arguments import checks, parameters
from fastntk._runtime import extras
from fastntk._runtime.types import Floats
from fastntk.gram.direction import Direction
from fastntk.kernels import registry
from fastntk.kernels.base import Kernel
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.learning import tuning

if TYPE_CHECKING:
    from sklearn.gaussian_process import kernels as base
else:
    base = extras.require("sklearn.gaussian_process.kernels", "sklearn")

_ROUNDING = 1e-12  # by which exp(log(bound)) may miss a bound


class _DefaultBounds(tuple[float, float]):
    """Bounds that the user did not give, and that may therefore go unused."""


def _tuned(family: type[GramKernel]) -> dict[str, parameters.Real]:
    ranges = {p.name: getattr(p.range, "entry", p.range) for p in parameters.of(family)}
    return {name: r for name, r in ranges.items() if isinstance(r, parameters.Real) and r.tuned}


def _checked_pair(name: str, ends: Any, allowed: parameters.Real) -> tuple[float, float]:
    low = checks.real(f"the lower end of {name}", ends[0], max(allowed.low, 0), allowed.high)
    return low, checks.real(f"the upper end of {name}", ends[1], low or math.ulp(0), allowed.high)


def _checked_bounds(
    name: str, bounds: Any, allowed: parameters.Real, count: int
) -> list[tuple[float, float]]:
    """Return a pair for each of a parameter's `count` entries."""
    ends = np.array(bounds, object)
    if ends.shape == (count, 2) and count > 1:
        return [_checked_pair(f"{name}[{i}]", pair, allowed) for i, pair in enumerate(ends)]
    if ends.size != 2 or any(np.ndim(end) for end in ends.flat):
        entries = f"the {count} entries" if count > 1 else "the entries, if its parameter is a list"
        raise ValueError(
            f'{name} must be "fixed", or (low, high), or one such pair for each of {entries}, not '
            f"{checks.shown(bounds)}"
        )
    return [_checked_pair(name, ends.ravel(), allowed)] * count


class _Adapter(base.Kernel):  # type: ignore[misc]
    family: ClassVar[type[GramKernel]]

    @property
    def kernel(self) -> GramKernel:
        """The fastntk kernel with the present parameters."""
        return (
            self._plain.normalized() if checks.flag("normalized", self.normalized) else self._plain
        )

    @property
    def _plain(self) -> GramKernel:
        values = {name: getattr(self, name) for name, *_ in parameters.of(self.family)}
        values = {name: value for name, value in values.items() if value is not None}
        for name, allowed in _tuned(self.family).items():
            if isinstance(value := values.get(name), float | np.ndarray):
                inside = np.clip(value, allowed.low, allowed.high)
                values[name] = np.where(abs(value - inside) < _ROUNDING * inside, inside, value)
        return self.family(**values)

    def _entries(self, kernel: GramKernel, name: str) -> Floats:
        """Return a parameter as a vector. The kernel holds a list of equal entries as one."""
        return np.asarray(getattr(kernel, name) * np.ones(np.size(getattr(self, name))))

    def _hyperparameter(self, name: str) -> Any:
        entries, bounds = self._entries(self._plain, name), getattr(self, f"{name}_bounds")
        value, given = entries.min(), getattr(self, name)
        fixed = isinstance(bounds, str) and bounds == "fixed"
        if fixed or (self._has_default_bounds(name) and not np.all(given)):
            return base.Hyperparameter(name, "numeric", "fixed")
        pairs = _checked_bounds(f"{name}_bounds", bounds, _tuned(self.family)[name], len(entries))
        if not value > 0:
            raise ValueError(
                f"{name}_bounds={bounds} cannot be used from {name}={value}, which has no "
                f'logarithm to tune; start {name} within them, or pass {name}_bounds="fixed"'
            )
        return base.Hyperparameter(name, "numeric", pairs, len(entries))

    @property
    def theta(self) -> Floats:
        """The logarithms of the parameters that are tuned, also of those left at their default."""
        kernel = self._plain
        tuned = [self._entries(kernel, p.name) for p in self.hyperparameters if not p.fixed]
        return np.asarray(np.log(np.concatenate([[], *tuned])))

    @theta.setter
    def theta(self, logs: Floats) -> None:
        base.Kernel.theta.fset(self, logs)

    @property
    def bounds(self) -> Floats:
        """The logarithms of the bounds. Default ones are narrowed to where a fit can work."""
        bounds: Floats = super().bounds
        tuned = [p for p in self.hyperparameters if not p.fixed]
        defaults = [p.name for p in tuned if self._has_default_bounds(p.name)]
        kernel = self._plain
        if not defaults or kernel.stationary or not isinstance(kernel, Kernel):
            return bounds
        names = np.repeat([p.name for p in tuned], [p.n_elements for p in tuned])
        start = self.theta[:, None]
        shifts = bounds - start
        intervals = tuple(
            tuning.Interval(
                name,
                lower=min(shifts[names == name, 0].max(), 0),
                upper=max(shifts[names == name, 1].min(), 0),
            )
            for name in defaults
        )
        is_normalized = checks.flag("normalized", self.normalized)
        for name, lower, upper in tuning.narrowed(kernel, is_normalized, intervals):
            bounds[names == name] = start[names == name] + [lower, upper]
        return bounds

    def _has_default_bounds(self, name: str) -> bool:
        return isinstance(getattr(self, f"{name}_bounds"), _DefaultBounds)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        if not eval_gradient:
            return self.kernel.gram(X, Y)
        if Y is not None:
            raise ValueError("Y must be None when eval_gradient is True")
        directions = [
            Direction(p.name, place if p.n_elements > 1 else None)
            for p in self.hyperparameters
            for place in range(p.n_elements * (not p.fixed))
        ]
        count = X.shape[0] if hasattr(X, "shape") else len(X)
        checks.memory(
            8 * count**2 * (1 + len(directions)),
            f"a {count} × {count} Gram matrix with its gradient",
            'use fewer rows, or set some bounds to "fixed"',
        )
        matrix: Floats = self.kernel.gram(X)
        gradient = np.empty((len(directions), *matrix.shape))
        for direction, out in zip(directions, gradient, strict=True):
            self.kernel._gram_derivative(X, direction, out)
        return matrix, np.moveaxis(gradient, 0, -1)

    def diag(self, X: Any) -> Any:
        return self.kernel.diag(X)

    def is_stationary(self) -> bool:
        return self.family.stationary

    def __repr__(self) -> str:
        signature = _signature(self.family).parameters
        shown = {
            name: value
            for name, value in self.get_params().items()
            if not name.endswith("_bounds")
            and (
                signature[name].kind != inspect.Parameter.KEYWORD_ONLY
                or not np.array_equal(value, signature[name].default)
            )
        }
        values = (f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in shown.items())
        return f"{type(self).__name__}({', '.join(values)})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the bounds that were not given; the class holds them."""
        given = {k: v for k, v in vars(self).items() if not isinstance(v, _DefaultBounds)}
        return given | {"format": 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.__dict__.pop("format", 1) == 1:  # which stored default bounds like any others
            for name, allowed in _tuned(self.family).items():
                if np.array_equal(state.get(f"{name}_bounds", ()), allowed.tuned or ()):
                    delattr(self, f"{name}_bounds")


@functools.cache
def _signature(family: type[GramKernel]) -> inspect.Signature:
    """Return the family's parameters, then their bounds; those given by keyword come last."""
    Argument, tuned = inspect.Parameter, _tuned(family)
    values, bounds = [Argument("self", Argument.POSITIONAL_OR_KEYWORD)], []
    for parameter in (*parameters.of(family), parameters.NORMALIZED):
        name = parameter.name
        kind = Argument.KEYWORD_ONLY if parameter.keyword_only else Argument.POSITIONAL_OR_KEYWORD
        default = parameter.range.typical if parameter.required else parameter.default
        unset = parameter.keyword_only and name in tuned
        values.append(Argument(name, kind, default=None if unset else default))
        if name in tuned:
            default = _DefaultBounds(tuned[name].tuned or ())
            bounds.append(Argument(f"{name}_bounds", kind, default=default))
    return inspect.Signature(sorted(values + bounds, key=lambda argument: argument.kind))


@functools.cache
def _adapter(family: type[GramKernel]) -> Any:
    """Return the scikit-learn class of a family."""
    signature, tuned = _signature(family), _tuned(family)

    def __init__(self: _Adapter, *args: Any, **kwargs: Any) -> None:
        parameters.refuse_foreign(family, kwargs.keys() - signature.parameters.keys())
        given = signature.bind(self, *args, **kwargs)
        given.apply_defaults()
        self.__dict__.update({k: v for k, v in given.arguments.items() if k != "self"})

    __init__.__signature__ = signature  # type: ignore[attr-defined]  # scikit-learn reads it
    members = {name: argument.default for name, argument in signature.parameters.items()}
    del members["self"]
    for name in tuned:
        getter = functools.partial(_Adapter._hyperparameter, name=name)
        members[f"hyperparameter_{name}"] = property(getter)
    about = f"`{family.__name__}` for scikit-learn, with {', '.join(tuned) or 'nothing'} to tune."
    members |= {"__init__": __init__, "__module__": __name__, "__doc__": about, "family": family}
    return type(family.__name__, (_Adapter,), members)


def __getattr__(name: str) -> Any:
    """There is a class for each family in the registry, under the same name."""
    if name == "__all__":
        return registry.names()
    if name not in registry.names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _adapter(registry.by_name(name))


def __dir__() -> list[str]:
    return registry.names()
