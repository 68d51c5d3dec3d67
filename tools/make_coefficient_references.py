"""Recompute the values in tests/data/coefficients.json with python-flint. fastntk is not imported.

The file's kernels and orders are kept, so add a case by adding its kernel and orders there. A value
is written only if two precisions agree to 24 digits.
"""

import argparse
import json
import sys
from pathlib import Path

import flint
import mpmath
from flint import arb, arb_series

DATA = Path(__file__).resolve().parent.parent / "tests" / "data" / "coefficients.json"
COMPOSED = 2000  # the last order that is composed
SETTINGS = [(400, 60), (600, 80)]  # bits, and terms of the expansions at ±1


def midpoints(series):
    """Drop the radii, which grow far faster than the errors."""
    return arb_series([c.mid() for c in series.coeffs()], prec=flint.ctx.cap)


def network(case, u):
    """Run the plain recursion on a series u."""
    pi, bias = arb.pi(), arb(case["parameters"].get("beta", 0)) ** 2
    tangent = u + bias
    for _ in range(case["parameters"]["depth"]):
        angle = midpoints(angle_of(u))
        kappa0 = 1 - angle / pi
        u = midpoints(u * kappa0 + angle.sin() / pi)
        tangent = midpoints(u + tangent * kappa0 + bias)
    return tangent if case["kernel"] == "NTK" else u


def angle_of(u):
    """Return arccos u, also for u = ±(1 − x² + …) in the variable x = √(1 ∓ z)."""
    if u[0] < -0.5:
        return arb.pi() - angle_of(-u)
    if abs(1 - u[0]) > 1e-30:
        return u.acos()
    root = arb_series([-c / 2 for c in u.coeffs()[2:]], prec=flint.ctx.cap).sqrt()
    return 2 * midpoints(arb_series([0, 1]) * root).asin()


def power_coefficient(power, n):
    """Return [zⁿ](1 − z)^power."""
    if n <= COMPOSED:
        return (-power).rising(n) / arb.fac_ui(n)
    return ((n - power).lgamma() - arb(n + 1).lgamma()).exp() * (-power).rgamma()


def network_coefficients(case, terms):
    """Compose the low orders, and sum the expansions in √(1 ∓ z) for the far ones."""
    flint.ctx.cap = 2 + max(n for n in case["n"] if n <= COMPOSED)
    head = network(case, arb_series([0, 1]))
    if max(case["n"]) > COMPOSED:
        flint.ctx.cap = (
            terms + 2 + case["parameters"]["depth"]
        )  # a layer at +1 spoils the last term
        right, left = (network(case, arb_series([sign, 0, -sign])) for sign in (1, -1))
    return [
        head[n]
        if n <= COMPOSED
        else sum(
            (right[j] + (-1) ** n * left[j]) * power_coefficient(arb(j) / 2, n)
            for j in range(1, terms, 2)
        )
        for n in case["n"]
    ]


def exp_power_coefficients(case):
    """Sum exp(−c(1 − z)^a) = Σ (−c)^j (1 − z)^(aj)/j!, which converges at every order."""
    gamma, sigma = case["parameters"]["gamma"], case["parameters"]["sigma"]
    terms = range(int(10 / sigma) + flint.ctx.prec // 4)
    flint.ctx.prec += int(6 / sigma)  # terms as large as e^c add up to e^−c
    a = arb(gamma) / 2
    c = 2**a / sigma
    return [
        sum((-c) ** j / arb.fac_ui(j) * power_coefficient(a * j, n) for j in terms)
        for n in case["n"]
    ]


def values(case):
    runs = []
    for flint.ctx.prec, terms in SETTINGS:
        is_network = case["kernel"] != "ExpPower"
        found = network_coefficients(case, terms) if is_network else exp_power_coefficients(case)
        runs.append([mpmath.mpf(x.mid().str(40, radius=False)) for x in found])
    for n, rough, fine in zip(case["n"], *runs, strict=True):
        if abs(fine) < 1e-150 and abs(fine) <= 1e-30 * abs(rough):  # rounding errors of a zero
            yield "0"
        elif abs(rough - fine) <= 1e-24 * abs(fine):
            yield mpmath.nstr(fine, 20, strip_zeros=False, min_fixed=-5)
        else:
            sys.exit(f"{case['kernel']} {case['parameters']} is unresolved at n = {n}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 on a difference"
    )
    check = parser.parse_args().check
    mpmath.mp.dps = 40
    old = json.loads(DATA.read_text())
    new = [case | {"value": list(values(case))} for case in old]
    changed = [case for case, before in zip(new, old, strict=True) if case != before]
    for case in changed:
        print("changed:", case["kernel"], case["parameters"])
    print(f"{len(new) - len(changed)} of {len(new)} kernels are unchanged")
    if check:
        sys.exit(bool(changed))
    DATA.write_text("[\n" + ",\n".join(map(json.dumps, new)) + "\n]\n")


if __name__ == "__main__":
    main()
