"""What the benchmarks ask of their environment."""

# With these, OpenBLAS does not choose its own kernels. It may then be slower, which would flatter
# fastntk, whose Gram matrices do without it.
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
