"""The public class `Activation`, which wraps a user's function as a `General` activation."""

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
        self._set(f, sorted(set(map(exact.value, places))))

    def _set(
        self, f: samples.InMpmath, kinks: Iterable[float], sampled: tuple[str, ...] | None = None
    ) -> None:
        """Set all attributes. A pickle brings the values that `f` gave when it was made."""
        self._kinks = tuple(kinks)
        self._general = General(f, sorted(set(map(float, self._kinks))), is_own=True)
        function = self._general.function
        if sampled is not None:
            vars(function)["samples"] = sampled
        self._samples = function.samples

    @property
    def f(self) -> samples.InMpmath:
        return self._general.function.f

    @property
    def kinks(self) -> tuple[float, ...]:
        return self._kinks

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Activation) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash((self.kinks, self._samples))  # f may have no hash

    def __repr__(self) -> str:
        kinks = f", kinks={list(self.kinks)}" if self.kinks else ""
        return f"Activation({samples.name_of(self.f)}{kinks})"

    def __deepcopy__(self, _: Any) -> Self:
        """Return itself, since scikit-learn copies often and a copy would be examined anew."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"f": self.f, "kinks": self.kinks, "samples": self._samples}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(state["f"], state["kinks"], state["samples"])
