"""Layer normalisation on the sphere, where all inputs share each layer's variance q.

Dividing Σ and N by q + ε is then the same as dividing all that the dense layer before gives.
"""

from typing import Any

from fastntk._numerics import multiprecision
from fastntk.kernels.networks.layers.network import Network, runs_of


def folded(network: Network) -> Network:
    """Return a network without normalisation that has the same kernel on the unit sphere.

    Each factor is taken from the variance that the rounded layers before it really give, so that
    an unstable activation magnifies no rounding.
    """
    if network.norm_eps is None:
        return network
    big, layers = multiprecision.precise(), network.layers
    dense: list[Any] = [network.input, *layers]
    square = big.one
    for k, following in enumerate(layers):
        w, b = dense[k].weight_var, dense[k].bias_var
        factor = 1 / (square * w + b + network.norm_eps)
        w, b = float(factor * w), float(factor * b)
        dense[k] = dense[k]._replace(weight_var=w, bias_var=b, beta_gain=float(factor))
        square = following.activation.mean_square(big, square * w + b)
    return network._replace(input=dense[0], runs=runs_of(dense[1:]), norm_eps=None)
