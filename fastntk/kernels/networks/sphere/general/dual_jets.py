"""From the jets of a dual activation near c = 1 to what a layer needs at either end.

The dual of φ is the sum of those of φ's even and odd part, and these are an even and an odd
function of c. So their jets at |c| give the dual at c ≤ 0 too, and K(1) ∓ K(c) as sums of positive
terms. "Past the table" in docs/methods.md defines jets.
"""

from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.layers.deficits import Local


class DualJets(NamedTuple):
    """The series of K(1 − gap + gap·x) at many gaps."""

    deficits: Floats  # K(1) − K(1 − gap)
    terms: Floats  # [part, m, gap], over gap·q, for φ's even and odd part

    @classmethod
    def zeros(cls, count: int, gaps: Floats) -> "DualJets":
        return cls(np.zeros(len(gaps)), np.zeros((2, count, len(gaps))))

    def at(self, indices: Integers) -> "DualJets":
        """Return the jets at some of the gaps."""
        return DualJets(self.deficits[indices], self.terms[..., indices])


def gaps_of(below: Floats, above: Floats) -> Floats:
    """Return 1 − |c|, given q − Σ and q + Σ."""
    return np.asarray(2 * np.minimum(below, above) / (below + above))


def local(jets: DualJets, variance: float, below: Floats, above: Floats) -> Local:
    """Return what `jets.through` asks of a layer, given the jets at `gaps_of(below, above)`.

    With E and O the duals of the even and the odd part at |c|, and D = K(1) − E − O,

        K(1) − K(c) = D            K(1) + K(c) = D + 2E + 2O        if c ≥ 0
        K(1) − K(c) = D + 2O       K(1) + K(c) = D + 2E             if c < 0.

    The series of E[φ′φ′] = K′(c)/q has one term fewer than the jets.
    """
    even, odd = jets.terms
    is_right = below <= above
    twice_unit = 2 * gaps_of(below, above) * variance
    orders = np.arange(1.0, len(even))[:, None]
    return Local(
        jets.deficits + twice_unit * np.where(is_right, 0, odd[0]),
        jets.deficits + twice_unit * (even[0] + np.where(is_right, odd[0], 0)),
        (np.where(is_right, 1, -1) * even + odd)[1:] * orders,
    )
