"""The inputs that are accepted. The README lists the limits for users."""

METHODS = ("auto", "series")
DOMAINS, SPECTRA = ("sphere", "euclidean"), ("sphere", "cube")  # of comparisons, and of eigenvalues

DEPTH = 10**5
BETA = 1e100  # keeps β²·depth² inside float64
VARIANCE_MIN, VARIANCE_MAX, BIAS_VAR_MIN = 1e-12, 1e12, 1e-30
CLOSED_DEPTH, TABLED_DEPTH = 1000, 100  # for erf and GELU, and for the other smooth activations
NORMALISED_DEPTH = 1000  # with layer normalisation
WIDTH = 10**12
SMOOTH_VARIANCE = 1e60  # in any layer
GENERAL_VARIANCE_MIN = 1e-100  # on the sphere, for an activation that is given as a function
TABLED_ORDER = 10**4
KINKS, KINK = 32, 1e6  # how many an activation may have, and how far from 0
GAMMA_MIN = 1e-300
SIGMA_MIN, SIGMA_MAX = 1e-300, 1e300

ORDER = 10**15  # whole numbers are exact in float64 to 9e15
ORDER_IN_MEMORY = 10**9
ORDER_BY_SERIES = 10**7
LAYERS_TIMES_ORDERS = 10**11  # by series; that much takes a few hours
SEAM = 10**6  # a network whose tail would start later has a table and no tail

DIM = 10**6
DEGREE = 10**5
DEGREE_BY_TABLE = 200  # past it, even a dear tail is quicker than a table and its caps
CUBE_DIM = 1000
SAMPLES = 10**12
# Near γ = 2 the coefficients form a bump of relative width √σ, which float64 has to resolve.
SIGMA_MIN_SPECTRUM = 1e-8
SIGMA_MIN_COMPARE = 1e-15

REFERENCE_ORDER = 10**4
REFERENCE_DEGREE = 1000
REFERENCE_DIGITS = 1000
CASES = 10**6  # in one campaign
POWER = 1000  # the degree of a polynomial, and of an expression in kernels
TERMS = 1000  # kernels in an expression, as it is written out
NESTING = 64  # sums, products and normalisations, one inside the next
