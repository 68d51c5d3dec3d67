"""Recompute the values in tests/data/coefficients.json with python-flint. fastntk is not imported.

The file's kernels and orders are kept, so add a case by adding its kernel and orders there. A value
is written only if two precisions agree to 24 digits.

A network's low orders come from its recursion on power series. Its far orders come from Darboux's
method: near z = ±1 the kernel is a series in √(1 ∓ z), and each power has known coefficients.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

import flint
import mpmath
from flint import arb, arb_series

DATA = Path(__file__).resolve().parent.parent / "tests" / "data" / "coefficients.json"
LAST_COMPOSED = 2000  # the last order that is composed
AGREEMENT = 1e-24  # between the two precisions
STORED_DIGITS = 20


class Precision(NamedTuple):
    bits: int
    terms: int  # of the expansions at ±1


ROUGH = Precision(bits=400, terms=60)
FINE = Precision(bits=600, terms=80)


def midpoints(series):
    """Drop the radii, which grow far faster than the errors."""
    return arb_series([c.mid() for c in series.coeffs()], prec=flint.ctx.cap)


def network(case, u):
    """Run the plain recursion of a ReLU network on a series u.

    With θ = arccos u and κ₀ = 1 − θ/π, a layer maps u to u·κ₀ + sin θ/π, and N to u + N·κ₀ + β².
    """
    pi = arb.pi()
    beta_squared = arb(case["parameters"].get("beta", 0)) ** 2
    tangent = u + beta_squared
    for _ in range(case["parameters"]["depth"]):
        angle = midpoints(angle_of(u))
        kappa0 = 1 - angle / pi
        u = midpoints(u * kappa0 + angle.sin() / pi)
        tangent = midpoints(u + tangent * kappa0 + beta_squared)
    return tangent if case["kernel"] == "NTK" else u


def angle_of(u):
    """Return arccos u, also for u = ±(1 − x² + …) in the variable x = √(1 ∓ z)."""
    if u[0] < -0.5:
        return arb.pi() - angle_of(-u)
    if abs(1 - u[0]) > 1e-30:
        return u.acos()
    # arccos u = 2·arcsin √((1 − u)/2), and (1 − u)/2 starts at x².
    root = arb_series([-c / 2 for c in u.coeffs()[2:]], prec=flint.ctx.cap).sqrt()
    return 2 * midpoints(arb_series([0, 1]) * root).asin()


def power_coefficient(power, n):
    """Return [zⁿ](1 − z)^power."""
    if n <= LAST_COMPOSED:
        return (-power).rising(n) / arb.fac_ui(n)
    return ((n - power).lgamma() - arb(n + 1).lgamma()).exp() * (-power).rgamma()


def composed_coefficients(case, orders):
    flint.ctx.cap = max(orders) + 2
    series = network(case, arb_series([0, 1]))
    return {n: series[n] for n in orders}


def far_coefficients(case, orders, terms):
    """Sum the odd powers of x = √(1 ∓ z); the even ones are polynomials in z."""
    flint.ctx.cap = terms + 2 + case["parameters"]["depth"]  # a layer at +1 spoils the last term
    right = network(case, arb_series([1, 0, -1]))
    left = network(case, arb_series([-1, 0, 1]))

    def term(j, n):
        return (right[j] + (-1) ** n * left[j]) * power_coefficient(arb(j) / 2, n)

    return {n: sum(term(j, n) for j in range(1, terms, 2)) for n in orders}


def network_coefficients(case, terms):
    by_order = composed_coefficients(case, [n for n in case["n"] if n <= LAST_COMPOSED])
    far_orders = [n for n in case["n"] if n > LAST_COMPOSED]
    if far_orders:
        by_order |= far_coefficients(case, far_orders, terms)
    return [by_order[n] for n in case["n"]]


def exp_power_coefficients(case):
    """Sum exp(−c(1 − z)^a) = Σ (−c)^j (1 − z)^(aj)/j!, which converges at every order."""
    gamma = case["parameters"]["gamma"]
    sigma = case["parameters"]["sigma"]
    terms = int(10 / sigma) + flint.ctx.prec // 4
    flint.ctx.prec += int(6 / sigma)  # terms as large as e^c add up to e^−c
    a = arb(gamma) / 2
    c = 2**a / sigma
    return [
        sum((-c) ** j / arb.fac_ui(j) * power_coefficient(a * j, n) for j in range(terms))
        for n in case["n"]
    ]


def coefficients(case, precision):
    """Return a case's coefficients as numbers of mpmath."""
    flint.ctx.prec = precision.bits
    if case["kernel"] == "ExpPower":
        balls = exp_power_coefficients(case)
    else:
        balls = network_coefficients(case, precision.terms)
    return [mpmath.mpf(ball.mid().str(40, radius=False)) for ball in balls]


def values(case):
    """Yield a case's coefficients as text, or exit if the two precisions disagree."""
    both = zip(case["n"], coefficients(case, ROUGH), coefficients(case, FINE), strict=True)
    for n, rough, fine in both:
        is_rounding_of_zero = abs(fine) < 1e-150 and abs(fine) <= 1e-30 * abs(rough)
        if is_rounding_of_zero:
            yield "0"
        elif abs(rough - fine) <= AGREEMENT * abs(fine):
            yield mpmath.nstr(fine, STORED_DIGITS, strip_zeros=False, min_fixed=-5)
        else:
            sys.exit(f"{case['kernel']} {case['parameters']} is unresolved at n = {n}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 on a change")
    options = parser.parse_args()
    mpmath.mp.dps = 2 * STORED_DIGITS
    old = json.loads(DATA.read_text())
    new = [case | {"value": list(values(case))} for case in old]
    changed = [case for case, before in zip(new, old, strict=True) if case != before]
    for case in changed:
        print("changed:", case["kernel"], case["parameters"])
    print(f"{len(new) - len(changed)} of {len(new)} kernels are unchanged")
    if options.check:
        sys.exit(1 if changed else 0)
    DATA.write_text("[\n" + ",\n".join(map(json.dumps, new)) + "\n]\n")


if __name__ == "__main__":
    main()
