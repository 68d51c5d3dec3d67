"""Layer normalisation on the sphere, where all inputs share each layer's variance q.

At infinite width, normalising a layer (Ba, Kiros and Hinton, 2016) divides Σ and N by q + ε. With
one q for all inputs, that is the same as dividing the variances of the dense layer before it, and
what β adds there. So the normalisation *folds* into the weights, and the engines need not know it.
A skip connection goes around the normalisation, so it folds into a multiple that undoes it.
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
    variance = big.zero  # of the layer before, once it is normalised
    factor = big.one  # by which that was done
    for k, following in enumerate(layers):
        layer = dense[k]
        skip = layer.skip / factor
        unnormalised = skip * variance + mean_square * layer.weight_var + layer.bias_var
        factor = 1 / (unnormalised + network.norm_eps)
        dense[k] = layer = layer._replace(
            weight_var=float(factor * layer.weight_var),
            bias_var=float(factor * layer.bias_var),
            skip=float(factor * skip),
            beta_gain=float(factor * layer.beta_gain),
        )
        variance = variance * layer.skip + mean_square * layer.weight_var + layer.bias_var
        mean_square = following.activation.mean_square(big, variance)
    dense[-1] = dense[-1]._replace(skip=float(dense[-1].skip / factor))
    return network._replace(input=dense[0], runs=runs_of(dense[1:]), norm_eps=None)
