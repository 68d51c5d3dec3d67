"""What to say to a user who gives `NTK` or `NNGP` a keyword of another library.

The keywords are spelt as `parameters.bare` leaves them: in small letters, with no underscores.
"""

from types import MappingProxyType

_DENSE = (
    "a network of neural-tangents whose every Dense has W_std and b_std, on inputs of width d, is "
    "weight_var=W_std**2, bias_var=b_std**2, input_var=W_std**2/d"
)
_SPELLINGS = {
    ("wstd", "bstd", "sigmaw", "sigmab", "weightstd", "biasstd"): _DENSE,
    ("lastwstd", "lastlayerwstd", "readoutwstd", "outputwstd"): (
        "give weight_var a list of depth entries, of which the last is last_w_std**2"
    ),
    ("lastbstd", "lastlayerbstd", "readoutbstd", "outputbstd"): (
        "give bias_var a list of depth + 1 entries, of which the last is last_b_std**2"
    ),
    ("firstwstd", "inputwstd"): "on inputs of width d, that is input_var=first_w_std**2/d",
    ("bias",): "trained biases are beta if they start at zero, and bias_var if they are random",
    ("negativeslope", "alpha"): "that of activation='leaky_relu' is slope",
    ("nonlinearity", "act", "activationfn"): "here that is activation",
    ("outdim", "outfeatures", "hiddensize", "hiddendim", "hiddenlayersizes", "widths"): (
        "here that is width, which counts with parameterization='standard' only"
    ),
    ("numlayers", "nlayers", "numhiddenlayers"): "the number of hidden layers is depth",
    ("eps", "epsilon"): "that of layer_norm=True is norm_eps",
    ("parametrization", "parameterisation", "parametrisation"): "here that is parameterization",
}
ADVICE = MappingProxyType({name: advice for names, advice in _SPELLINGS.items() for name in names})
