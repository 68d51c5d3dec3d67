"""One layer on one pair of rows, where each row has a variance of its own. All here is pure.

With random biases, a row's variance is not a multiple of its squared length. Let the variance p_k
be made of the part cos²ψ from the layer before, and the part sin²ψ from this layer's bias. Primes
mark the other row. Then the bias turns each row by its ψ toward a common axis, and the correlation
takes the step

    1 − c  ←  cos ψ cos ψ′·(1 − c − excess) + (1 − cos(ψ − ψ′)),

with the excess of `layers.piecewise.block`. The last term is the *mismatch*. It is formed from the
difference of the rows' squared lengths, so rows that a large bias makes nearly parallel keep the
digits of their angle.

The tangent kernel is carried as n = N/(Γ·√(M M′)), which stays moderate at any depth. Here Γ is the
largest gain of any layer. A row's *majorant* M_k is like p_k, but where p gets a bias b, M gets the
*source* m, which is at least b and at least τ/Γ. With the primed factors written out,

    n  ←  carried·carried′·(1 − drop)·n + (gain/Γ)·weight·weight′·(share·c + excess)
          + τ/(Γm)·source·source′.

The factors are a row's `Shares`. Complex numbers give derivatives, by a complex step.
"""

from typing import Any, NamedTuple

from fastntk._numerics.compensated import Compensated, add
from fastntk._numerics.tiny import NOT_ZERO
from fastntk._runtime.jit import inline
from fastntk._runtime.simd import choose, like, sqrt
from fastntk.kernels.networks.layers.piecewise import layer as unbiased
from fastntk.kernels.networks.layers.piecewise.layer import State, Step


class Shares(NamedTuple):
    """What one row's variance p and majorant M are made of, in one layer.

    Below, p̄ and M̄ are the parts of p and M that came from the layer before. Factors that may be
    near 1 are given by their complements, and are applied as small increments.
    """

    cosine: Any  # cos ψ = √(p̄/p)
    cosine_complement: Any  # 1 − cos ψ
    sine: Any  # sin ψ = √(b/p)
    carried: Any  # √(M̄/M)
    carried_complement: Any  # 1 − √(M̄/M)
    weight: Any  # √(p̄/M)
    source: Any  # √(m/M)
    per_square: Any  # the part of p that each unit of the squared length makes


@inline
def shares(layer: Any, length: Any) -> Shares:
    """Return the shares of a row of that length, in a layer of `plan`."""
    signal = (length * layer.amplitude) * (length * layer.amplitude) + NOT_ZERO
    earlier_variance = signal + layer.earlier_biases
    earlier_majorant = signal + layer.earlier_sources
    over_variance = 1.0 / (earlier_variance + layer.bias)
    over_majorant = 1.0 / (earlier_majorant + layer.source)

    cosine = sqrt(earlier_variance * over_variance)
    square_sine = layer.bias * over_variance
    carried = sqrt(earlier_majorant * over_majorant)
    square_source = layer.source * over_majorant
    return Shares(
        cosine=cosine,
        cosine_complement=square_sine / (1.0 + cosine),
        sine=sqrt(square_sine),
        carried=carried,
        carried_complement=square_source / (1.0 + carried),
        weight=sqrt(earlier_variance * over_majorant),
        source=sqrt(square_source),
        per_square=layer.amplitude * layer.amplitude * over_variance,
    )


@inline
def _complement_of_product(a: Any, b: Any) -> Any:
    """Return 1 − (1 − a)(1 − b)."""
    return a + b - a * b


@inline
def _mismatch(x: Shares, y: Shares, square_difference: Any) -> Any:
    """Return 1 − cos(ψ − ψ′) = ((sin ψ − sin ψ′)² + (cos ψ − cos ψ′)²)/2.

    Both differences come from sin²ψ′ − sin²ψ = sin²ψ·per_square′·(‖x‖² − ‖y‖²), in which the last
    factor is the `square_difference`.
    """
    of_square_sines = (x.sine * x.sine * y.per_square) * square_difference
    of_sines = of_square_sines / (x.sine + y.sine + NOT_ZERO)
    of_cosines = of_square_sines / (x.cosine + y.cosine + NOT_ZERO)
    return (of_sines * of_sines + of_cosines * of_cosines) * 0.5


@inline
def start(layer: Any, x: Shares, y: Shares, square_difference: Any, signed_gap: Any) -> State:
    """Return the state after the input layer, for rows at the angle θ that has this signed gap.

        1 − c = cos ψ cos ψ′·(1 − cos θ) + mismatch
        1 + c = cos ψ cos ψ′·(1 + cos θ) + mismatch + 2 sin ψ sin ψ′
        n = (gain/Γ)·weight·weight′·cos θ + τ/(Γm)·source·source′

    The state's shortfall is −n, as if below a ceiling of 0.
    """
    obtuse = 0.0 - signed_gap  # where this is positive, it is 1 + cos θ
    cosines = x.cosine * y.cosine
    mismatch = _mismatch(x, y, square_difference)
    to_one = cosines * choose(obtuse, 2.0 + signed_gap, signed_gap) + mismatch
    to_minus_one = cosines * obtuse + mismatch + 2.0 * x.sine * y.sine
    gap = unbiased.gap_of(to_one, to_minus_one, choose(obtuse, to_one - 1.0, 0.0))

    cos_theta = choose(obtuse, -1.0, 1.0) - signed_gap
    n = (layer.gain * x.weight) * y.weight * cos_theta + (layer.constant * x.source) * y.source
    return State(gap, Compensated(0.0 - n, like(n, 0.0)))


@inline
def _with_bias(gap: Compensated, x: Shares, y: Shares, square_difference: Any) -> Compensated:
    """Return cos ψ cos ψ′·gap + mismatch, by an increment unless that would cancel the gap."""
    lost = _complement_of_product(x.cosine_complement, y.cosine_complement)
    mismatch = _mismatch(x, y, square_difference)
    nudged = add(gap, mismatch - lost * gap.total)
    mostly_lost = lost - 0.5
    total = choose(mostly_lost, x.cosine * y.cosine * gap.total + mismatch, nudged.total)
    return Compensated(total, choose(mostly_lost, 0.0, nudged.error))


@inline
def _carried(n: Compensated, x: Shares, y: Shares) -> Compensated:
    """Return carried·carried′·n, by an increment unless that would cancel n.

    A frozen bias enters the majorant but not N, so what is left of n may be all of the kernel.
    """
    lost = _complement_of_product(x.carried_complement, y.carried_complement)
    nudged = add(n, 0.0 - lost * n.total)
    mostly_lost = lost - 0.5
    total = choose(mostly_lost, x.carried * y.carried * n.total, nudged.total)
    return Compensated(total, choose(mostly_lost, 0.0, nudged.error))


@inline
def advance(
    layer: Any, x: Shares, y: Shares, square_difference: Any, state: State, with_tangent: bool
) -> State:
    """Return the state after a hidden layer, by the module's two formulas.

    The block's own step does most of it, as share·c + excess = share − (share·gap − excess).
    """
    carried = _carried(state.shortfall, x, y)
    weight = (layer.gain * x.weight) * y.weight
    added_if_parallel = weight * layer.share + (layer.constant * x.source) * y.source
    step = Step(
        share=layer.share,
        kink=layer.kink,
        kink_low=layer.kink_low,
        scale=1.0,
        root=1.0,
        keep=1.0,
        ceiling=0.0,
        weight=weight,
        constant=0.0 - added_if_parallel,
    )
    gap, shortfall = unbiased.advance(step, State(state.gap, carried), with_tangent)
    return State(_with_bias(gap, x, y, square_difference), shortfall)


@inline
def orthogonal_if_zero(state: State, x_length: Any, y_length: Any) -> State:
    """Return the state with c = 0 where either row is zero, as it is until a bias comes."""
    both_nonzero = choose(x_length, y_length, 0.0)
    total = choose(both_nonzero, state.gap.total, 1.0)
    error = choose(both_nonzero, state.gap.error, 0.0)
    return State(Compensated(total, error), state.shortfall)


@inline
def result(state: State, with_tangent: bool) -> Any:
    """Return n, or else c."""
    return 0.0 - state.shortfall.total if with_tangent else 1.0 - state.gap.total
