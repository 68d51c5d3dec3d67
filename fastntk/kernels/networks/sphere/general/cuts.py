"""The jumps across the cuts from ±1, of a network whose only kinks are at 0.

Points u = ±e^t just above the axis go through the layers as q ∓ Σ, with each dual from `near_one`.
The jump is the imaginary part of the result. It is given in *terms* that add up to the kernel's,
each of which keeps its own digits: the parts of N without and with β, and for a single layer also
what the even and the odd part of φ give, as there the two cuts cancel in one parity.
"""

from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Complexes, Floats
from fastntk.kernels.networks.layers import deficits
from fastntk.kernels.networks.sphere.base_point import State
from fastntk.kernels.networks.sphere.general.near_one import NearOne
from fastntk.kernels.networks.sphere.general.sphere import Sphere

_HALVINGS = 56  # of a bracket around a branch point, which bring it down to a rounding


class Jumps(NamedTuple):
    """What a walk through the layers finds. Each array has a column for each t."""

    terms: Floats  # a row for each term of the jump
    error: Floats  # the largest relative error of any layer's series
    nearer: Complexes  # the lesser of q ∓ Σ, with a row for each layer that has a kink


class Cuts:
    """The two cuts of a network. The first has the sign 1, and the second the sign −1."""

    def __init__(self, sphere: Sphere) -> None:
        self._sphere = sphere
        choices_of_parts = [(0,), (1,)] if len(sphere.layers) == 1 else [(0, 1)]
        self._stacks = [
            [NearOne(dual, parts) for _, dual in sphere.layers] for parts in choices_of_parts
        ]

    def jumps(self, sign: int, t: Floats, gaps: list[Complexes] | None = None) -> Jumps:
        """Return the jumps at u = sign·e^t.

        If t is too small for a float, the caller gives each layer's gap 1 − c in `gaps`. Where that
        is NaN, the walk uses its own.
        """
        walks = [self._walk(duals, sign, t, gaps) for duals in self._stacks]
        return Jumps(
            terms=np.vstack([walk.terms for walk in walks]),
            error=np.max([walk.error for walk in walks], axis=0),
            nearer=walks[0].nearer,  # there are two walks only if there is one layer
        )

    def _walk(
        self, duals: list[NearOne], sign: int, t: Floats, gaps: list[Complexes] | None
    ) -> Jumps:
        network = self._sphere.network
        to_near_end = -np.expm1(t).astype(complex)
        to_far_end = (1 + np.exp(t)).astype(complex)
        if sign > 0:
            entering = deficits.at_input(network, to_near_end, to_far_end)
        else:
            entering = deficits.at_input(network, to_far_end, to_near_end)
        state = State.at_input(network, sign * np.exp(t))  # for N; the deficits have Σ better
        error = np.zeros(len(t))
        nearer = []
        for k, (layer, dual) in enumerate(self._sphere.layers):
            below, above = entering
            if gaps:
                below = np.where(np.isnan(gaps[k]), below, gaps[k] * dual.variance)
                entering = entering._replace(below=below)
            if len(dual.shape.kinks):
                nearer.append(np.where(below.real <= above.real, below, above))
            moments = duals[k].at(below, above)
            state = state.after(layer, moments.deficits.covariance, moments.slope)
            entering = deficits.advance(layer, entering, moments.deficits)
            error = np.maximum(error, moments.error)
        if network.is_ntk:
            terms = [state.tangent.imag, state.of_beta.imag * network.beta**2]
        else:
            terms = [entering.covariance.imag]
        return Jumps(np.array(terms), error, np.array(nearer))

    def branch_points(self, t: Floats, nearer: Floats) -> list[float]:
        """Return each t on the second cut at which some kinked layer's correlation first passes ±1.

        They are bracketed by the real parts of `Jumps.nearer` at ascending t, and then bisected.
        """
        (layers,) = np.nonzero((nearer[:, 0] > 0) & (nearer < 0).any(axis=1))
        if not len(layers):
            return []
        first_past = (nearer[layers] < 0).argmax(axis=1)
        before = t[first_past - 1]
        after = t[first_past]
        for _ in range(_HALVINGS):
            middle = (before + after) / 2
            is_past = self.jumps(-1, middle).nearer[layers, np.arange(len(layers))].real < 0
            before = np.where(is_past, before, middle)
            after = np.where(is_past, middle, after)
        return list(np.unique(before).tolist())
