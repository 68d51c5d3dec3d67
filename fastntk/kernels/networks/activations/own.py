"""The class `Activation`."""

from collections.abc import Iterable
from typing import Any, Self

from fastntk._arguments import checks, exact, limits
from fastntk.kernels import samples
from fastntk.kernels.networks.activations.general import General


class Activation:
    """Any activation that can be written in mpmath. It goes wherever an activation's name does.

    The function is examined when a network first needs it, and a `ValueError` says what is wrong
    with it. It is a value: if `f` reads a variable that later changes, its kernels refuse to go on.

    Parameters
    ----------
    f : callable
        `f(x, m)` returns φ(x) for a real x. It must take all its functions and irrational constants
        from `m`, an mpmath context. To pickle it, define it with `def` in a module.
    kinks : sequence of float
        Every x at which φ or one of its derivatives jumps. Between them φ must be analytic. The
        reference takes a `Fraction`, a `Decimal` or an `mpf` exactly.

    Examples
    --------
    >>> softsign = fastntk.Activation(lambda x, m: x / (1 + abs(x)), kinks=[0])
    >>> fastntk.NTK(3, activation=softsign).asymptotics().exponent
    -2.5
    """

    def __init__(self, f: samples.InMpmath, kinks: Iterable[float] | float = ()) -> None:
        samples.check_signature(f, "a number", "lambda x, m: m.tanh(x)")
        listed = list(kinks) if isinstance(kinks, Iterable) else [kinks]
        if len(listed) > limits.KINKS:
            raise ValueError(f"kinks must have at most {limits.KINKS} entries, not {len(listed)}")
        places = [checks.parameter("kinks", x, -limits.KINK, limits.KINK) for x in listed]
        self._kinks = tuple(sorted(set(map(exact.value, places))))
        self._general = General(f, sorted(set(map(float, places))), is_own=True)
        self._identity = f, self.kinks, self._general.function.samples

    @property
    def f(self) -> samples.InMpmath:
        return self._general.function.f

    @property
    def kinks(self) -> tuple[float, ...]:
        return self._kinks

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity[1:])

    def __repr__(self) -> str:
        kinks = f", kinks={list(self.kinks)}" if self.kinks else ""
        return f"Activation({samples.name_of(self.f)}{kinks})"

    def __deepcopy__(self, _: Any) -> Self:
        """scikit-learn copies its kernels all the time, and a copy would be examined anew."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"f": self.f, "kinks": self.kinks, "samples": self._general.function.samples}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._kinks = tuple(state["kinks"])
        self._general = General(state["f"], sorted(set(map(float, self._kinks))), is_own=True)
        self._general.function.__dict__["samples"] = state["samples"]
        self._identity = self.f, self.kinks, self._general.function.samples
