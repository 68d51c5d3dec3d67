"""The columns of the arrays that say what an activation makes of rows, and of pairs of rows.

Two rows have the Gaussian pre-activations f and g, with the standard deviations σ₁ and σ₂ and the
correlation cos θ.
"""

# The *summary* of one row.
ROOT = 0  # σ
NORM = 1  # √E[φ²], which is divided by, and so never quite 0
SLOPE_NORM = 2  # √E[φ′²], likewise
MEAN = 3  # E φ
MEAN_SLOPE = 4  # E φ′
SUMMARY = 5  # how many these are

# The *outcome* of a pair, in which c is E[φ(f) φ(g)] over the two norms.
BELOW = 0  # the gap 1 − c
ABOVE = 1  # the gap 1 + c, which is that of −c
SLOPE = 2  # E[φ′(f) φ′(g)] over the two norms of φ′
OUTCOME = 3  # how many these are
