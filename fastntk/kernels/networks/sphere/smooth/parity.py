"""Which smooth networks have a kernel that is even or odd, but for a line.

Each smooth activation is a constant plus an odd function, or a line plus an even one. Of an odd Σ,
the first kind makes a constant plus an odd function, and the second an odd plus an even one.
"""

from typing import Any

from fastntk.coefficients.laws import Finite, Law
from fastntk.kernels.networks.layers.network import Network


def _vanishing_parity(network: Network) -> int | None:
    """Return the parity whose coefficients are zero from order 2 on, if there is one."""
    has_inner_bias = network.input_bias_var or any(x.bias_var for x in network.layers[:-1])
    if network.beta or has_inner_bias:
        return None
    activations: Any = [run.layer.activation for run in network.runs]
    if network.depth == 1:
        return 1 if activations[0].linear else 0
    all_are_odd = not any(x.linear or x.mixture.constant for x in activations)
    return 0 if all_are_odd else None


def with_vanishing_parity(network: Network, even: Law, odd: Law) -> tuple[Law, Law]:
    """Return the two laws, with a finite one in place of any whose coefficients vanish."""
    parity = _vanishing_parity(network)
    if parity == 0:
        even = Finite(1)
    if parity == 1:
        odd = Finite(1)
    return even, odd
