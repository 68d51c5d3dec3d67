"""Layer normalisation on the sphere, where all inputs share each layer's variance q.

At infinite width, normalising a layer (Ba, Kiros and Hinton, 2016) divides Σ and N by q + ε. With
one q for all inputs, that is the same as dividing the variances of the dense layer before it, and
what β adds there. So the normalisation *folds* into the weights, and the engines need not know it.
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
    big = multiprecision.precise()
    layers = network.layers
    dense: list[Any] = [network.input, *layers]  # each but the last is normalised
    mean_square = big.one  # of what enters the dense layer
    for k, following in enumerate(layers):
        factor = 1 / (mean_square * dense[k].weight_var + dense[k].bias_var + network.norm_eps)
        w = float(factor * dense[k].weight_var)
        b = float(factor * dense[k].bias_var)
        dense[k] = dense[k]._replace(weight_var=w, bias_var=b, beta_gain=float(factor))
        mean_square = following.activation.mean_square(big, mean_square * w + b)
    return network._replace(input=dense[0], runs=runs_of(dense[1:]), norm_eps=None)
