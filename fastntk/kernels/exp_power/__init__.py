"""The exponential power kernels exp(−‖x − y‖^γ/σ)."""

from fastntk.kernels.exp_power.kernel import ExpPower, Laplace

__all__ = ["ExpPower", "Laplace"]
