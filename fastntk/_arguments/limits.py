"""The inputs that are accepted. The README lists the limits for users.

A name stands for the largest value that is allowed, unless it says MIN.
"""

# Choices.
METHODS = ("auto", "series")  # of computing coefficients
DOMAINS = ("sphere", "euclidean")  # on which two kernels are compared
SPECTRA = ("sphere", "cube")  # the domains on which a kernel has eigenvalues

# Networks.
DEPTH = 10**5
CLOSED_DEPTH = 1000  # with erf or GELU, whose layers have closed forms
TABLED_DEPTH = 100  # with the other smooth activations, whose layers need Hermite series
NORMALISED_DEPTH = 1000  # with layer normalisation
WIDTH = 10**12  # of a layer, in the standard parameterization
BETA = 1e100  # keeps β²·depth² inside float64
VARIANCE_MIN = 1e-12  # of the weights and of the inputs
BIAS_VAR_MIN = 1e-30  # unless it is 0
VARIANCE_MAX = 1e12  # of the weights, the inputs and the biases
SMOOTH_VARIANCE = 1e60  # that any layer may reach, unless the activation is piecewise linear
GENERAL_VARIANCE_MIN = 1e-100  # in any layer on the sphere, for an activation given as a function
KINKS = 32  # how many kinks an activation may have
KINK = 1e6  # how far from 0 one may lie

# Convolutional networks.
CONVOLUTIONAL_LAYERS = 300  # as the roundings of the angles add up with the square of the depth
IMAGE_SIDE = 2**14  # pixels along an axis, or channels; a longer sum would round past the bound
TAPS = 10**7  # a filter's size times its outputs, along one axis

# Exponential power kernels, exp(−‖x − y‖^γ/σ).
GAMMA_MIN = 1e-300
SIGMA_MIN = 1e-300
SIGMA_MAX = 1e300
# Near γ = 2 the coefficients form a bump of relative width √σ, which float64 has to resolve.
SIGMA_MIN_SPECTRUM = 1e-8  # for eigenvalues
SIGMA_MIN_COMPARE = 1e-15  # for comparisons

# Polynomials, and expressions in kernels.
POWER = 1000  # the degree of a polynomial, and of an expression
TERMS = 1000  # kernels in an expression, as it is written out
NESTING = 64  # sums, products and normalisations, one inside the next

# Orders of coefficients.
ORDER = 10**15  # whole numbers are exact in float64 to 9e15
ORDER_IN_MEMORY = 10**9  # of a table that is returned as one array, of 8 GB
ORDER_BY_SERIES = 10**7  # of a table that is composed all the way
LAYERS_TIMES_ORDERS = 10**11  # of such a table; that much takes a few hours
TABLED_ORDER = 10**4  # of the table of an activation that needs Hermite series
SEAM = 10**6  # a network whose tail would start later has a table and no tail

# Spectra and learning curves.
DIM = 10**6  # of the space around a sphere
CUBE_DIM = 1000
DEGREE = 10**5
DEGREE_BY_TABLE = 200  # past it, even a dear tail is quicker than a table and its caps
SAMPLES = 10**12  # in a training set

# The reference in mpmath, and campaigns against it.
REFERENCE_ORDER = 10**4
REFERENCE_ORDER_BY_SERIES = 10**6  # for a kernel that has an asymptotic series
SERIES_TERMS = 100  # of that series
REFERENCE_DEGREE = 1000
REFERENCE_DIGITS = 1000
CASES = 10**6  # in one campaign

# Proofs.
PROOF_DEPTH = 100
PROOF_SIGMA_MIN = 1e-6  # a coefficient takes some 1/√σ terms
PROOF_SIGMA_MIN_COMPARE = 0.005  # a comparison takes some 1/σ² single orders
PROOF_BETA_MIN_COMPARE = 1e-75  # at depth 1, where the odd coefficients are as small as β²
