"""The families of kernels. `base` has what each offers, and `registry` lists them."""
