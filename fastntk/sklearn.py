"""Estimators and kernels for scikit-learn. They need the `sklearn` extra.

`Regressor` and `Classifier` are `fit` as an estimator, and take any kernel.

The kernels here have gradients in their parameters. They serve `GaussianProcessRegressor` and
`GaussianProcessClassifier`, and as the `kernel` of `SVC` and `KernelRidge`, which call them once
for a whole matrix. As everywhere in scikit-learn, gradients are with respect to the logarithms of
the hyperparameters, and bounds of "fixed" hold one still. A parameter of 0 has no logarithm and
stays fixed, so start it above 0 to tune it. One that is given by keyword only, such as
`weight_var`, is tuned if you give it a value or bounds, and is None otherwise. Each entry of a list
is tuned by itself, unless one of them is 0, and may have bounds of its own. Every class also takes
`normalized=True`.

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
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

import fastntk
from fastntk._arguments import checks, parameters
from fastntk._runtime import extras
from fastntk._runtime.types import Floats
from fastntk.estimators import Classifier, Regressor
from fastntk.gram.direction import Direction
from fastntk.kernels import registry
from fastntk.kernels.base import Kernel
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.learning import tuning

if TYPE_CHECKING:
    from sklearn.gaussian_process import kernels as base
else:
    base = extras.require("sklearn.gaussian_process.kernels", "sklearn")

_ON_IMAGES = ("ConvNTK", "ConvNNGP")  # which have no word in the command
_ROUNDING = 1e-12  # by which exp(log(bound)) may miss a bound


class _DefaultBounds(tuple[float, float]):
    """Bounds that the user did not give, and that may therefore go unused."""


def _tuned(family: type[GramKernel]) -> dict[str, parameters.Real]:
    """Return the range of each parameter that can be tuned, or of the entries of its list."""
    ranges = {}
    for parameter in parameters.of(family):
        allowed = getattr(parameter.range, "entry", parameter.range)
        if isinstance(allowed, parameters.Real) and allowed.tuned:
            ranges[parameter.name] = allowed
    return ranges


def _checked_pair(name: str, ends: Any, allowed: parameters.Real) -> tuple[float, float]:
    lower, upper = ends
    lower = checks.real(f"the lower end of {name}", lower, max(allowed.low, 0), allowed.high)
    upper = checks.real(f"the upper end of {name}", upper, max(lower, math.ulp(0)), allowed.high)
    return lower, upper


def _snapped(value: Any, allowed: parameters.Real) -> Any:
    """Put a value back into its range, if only the rounding of exp(log(bound)) has taken it out."""
    if not isinstance(value, float | np.ndarray):
        return value
    inside = np.clip(value, allowed.low, allowed.high)
    return np.where(abs(value - inside) < _ROUNDING * inside, inside, value)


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
    """A family as scikit-learn wants it: a mutable object with an attribute for each argument."""

    family: ClassVar[type[GramKernel]]

    @property
    def kernel(self) -> GramKernel:
        """The fastntk kernel with the present parameters."""
        return self._plain.normalized() if self._is_normalized else self._plain

    @property
    def _is_normalized(self) -> bool:
        return checks.flag("normalized", self.normalized)

    @property
    def _plain(self) -> GramKernel:
        """The kernel before it is normalised."""
        tuned = _tuned(self.family)
        arguments = {}
        for parameter in parameters.of(self.family):
            name = parameter.name
            value = getattr(self, name)
            if value is not None:
                arguments[name] = _snapped(value, tuned[name]) if name in tuned else value
        return self.family(**arguments)

    def set_params(self, **changes: Any) -> Self:
        """Set parameters. Those that then no longer apply, such as a slope, are cleared."""
        super().set_params(**self.family._cleared_by(changes) | changes)
        return self

    def _as_vector(self, kernel: GramKernel, name: str) -> Floats:
        """Return a parameter with as many entries as were given; the kernel merges equal ones."""
        return np.asarray(getattr(kernel, name) * np.ones(np.size(getattr(self, name))))

    def _hyperparameter(self, name: str) -> Any:
        entries = self._as_vector(self._plain, name)
        bounds = getattr(self, f"{name}_bounds")
        is_fixed = isinstance(bounds, str) and bounds == "fixed"
        is_unset_or_zero = not np.all(getattr(self, name))
        if is_fixed or (is_unset_or_zero and self._has_default_bounds(name)):
            return base.Hyperparameter(name, "numeric", "fixed")
        pairs = _checked_bounds(f"{name}_bounds", bounds, _tuned(self.family)[name], len(entries))
        if not entries.min() > 0:
            raise ValueError(
                f"{name}_bounds={bounds} cannot be used from {name}={entries.min()}, which has no "
                f'logarithm to tune; start {name} within them, or pass {name}_bounds="fixed"'
            )
        return base.Hyperparameter(name, "numeric", pairs, len(entries))

    def _directions(self) -> list[Direction]:
        """Return the direction in which each entry of `theta` moves the kernel."""
        directions = []
        for free in self._free_hyperparameters():
            if free.n_elements == 1:
                directions.append(Direction(free.name))
            else:
                directions += [Direction(free.name, entry) for entry in range(free.n_elements)]
        return directions

    def _free_hyperparameters(self) -> list[Any]:
        return [parameter for parameter in self.hyperparameters if not parameter.fixed]

    @property
    def theta(self) -> Floats:
        """The logarithms of the parameters that are tuned, also of those left at their default."""
        kernel = self._plain
        vectors = [self._as_vector(kernel, free.name) for free in self._free_hyperparameters()]
        return np.asarray(np.log(np.concatenate([[], *vectors])))

    @theta.setter
    def theta(self, logs: Floats) -> None:
        base.Kernel.theta.fset(self, logs)

    @property
    def bounds(self) -> Floats:
        """The logarithms of the bounds. Default ones are narrowed to where a fit can work."""
        bounds: Floats = super().bounds
        kernel = self._plain
        names = np.array([direction.parameter for direction in self._directions()])
        defaults = [
            name for name in dict.fromkeys(names.tolist()) if self._has_default_bounds(name)
        ]
        if not defaults or kernel.stationary or not isinstance(kernel, Kernel):
            return bounds
        start = self.theta[:, None]
        lower_shifts, upper_shifts = (bounds - start).T
        # The entries of a list shift together, so the one nearest to a bound sets the limit.
        intervals = tuple(
            tuning.Interval(
                name,
                lower=min(lower_shifts[names == name].max(), 0),
                upper=max(upper_shifts[names == name].min(), 0),
            )
            for name in defaults
        )
        for name, lower, upper in tuning.narrowed(kernel, self._is_normalized, intervals):
            bounds[names == name] = start[names == name] + [lower, upper]
        return bounds

    def _has_default_bounds(self, name: str) -> bool:
        return isinstance(getattr(self, f"{name}_bounds"), _DefaultBounds)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        if not eval_gradient:
            return self.kernel.gram(X, Y)
        if Y is not None:
            raise ValueError("Y must be None when eval_gradient is True")
        directions = self._directions()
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
        shown = []
        for name, value in self.get_params().items():
            argument = signature[name]
            is_keyword = argument.kind == argument.KEYWORD_ONLY
            if name.endswith("_bounds") or (is_keyword and np.array_equal(value, argument.default)):
                continue
            shown.append(f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the bounds that were not given; the class holds them."""
        state = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(value, _DefaultBounds)
        }
        return state | {"format": 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.__dict__.pop("format", 1) == 1:  # which stored default bounds like any others
            for name, allowed in _tuned(self.family).items():
                if np.array_equal(state.get(f"{name}_bounds", ()), allowed.tuned or ()):
                    delattr(self, f"{name}_bounds")


@functools.cache
def _signature(family: type[GramKernel]) -> inspect.Signature:
    """Return the family's parameters, then their bounds; those given by keyword come last."""
    Argument = inspect.Parameter
    tuned = _tuned(family)
    values = [Argument("self", Argument.POSITIONAL_OR_KEYWORD)]
    bounds = []
    for parameter in (*parameters.of(family), parameters.NORMALIZED):
        name = parameter.name
        kind = Argument.KEYWORD_ONLY if parameter.keyword_only else Argument.POSITIONAL_OR_KEYWORD
        if parameter.keyword_only and name in tuned:
            default = None  # so that a value that is given can be told from none, and be tuned
        elif parameter.required:
            default = parameter.range.typical
        else:
            default = parameter.default
        values.append(Argument(name, kind, default=default))
        if name in tuned:
            default_bounds = _DefaultBounds(tuned[name].tuned or ())
            bounds.append(Argument(f"{name}_bounds", kind, default=default_bounds))
    return inspect.Signature(sorted(values + bounds, key=lambda argument: argument.kind))


@functools.cache
def _adapter(family: type[GramKernel]) -> Any:
    """Return the scikit-learn class of a family."""
    signature = _signature(family)
    tuned = _tuned(family)

    def __init__(self: _Adapter, *args: Any, **kwargs: Any) -> None:
        parameters.refuse_foreign(family, kwargs.keys() - signature.parameters.keys())
        call = signature.bind(self, *args, **kwargs)
        call.apply_defaults()
        del call.arguments["self"]
        self.__dict__.update(call.arguments)

    __init__.__signature__ = signature  # type: ignore[attr-defined]  # scikit-learn reads it
    # The class holds the defaults, for pickles that lack an argument.
    members = {name: argument.default for name, argument in signature.parameters.items()}
    del members["self"]
    for name in tuned:
        getter = functools.partial(_Adapter._hyperparameter, name=name)
        members[f"hyperparameter_{name}"] = property(getter)
    about = f"`{family.__name__}` for scikit-learn, with {', '.join(tuned) or 'nothing'} to tune."
    members |= {"__init__": __init__, "__module__": __name__, "__doc__": about, "family": family}
    return type(family.__name__, (_Adapter,), members)


def __getattr__(name: str) -> Any:
    """There is a class for each family in the registry, and for those on images, under its name."""
    if name == "__all__":
        return __dir__()
    if name in _ON_IMAGES:
        return _adapter(getattr(fastntk, name))
    if name not in registry.names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _adapter(registry.by_name(name))


def __dir__() -> list[str]:
    return [Classifier.__name__, Regressor.__name__, *registry.names(), *_ON_IMAGES]
