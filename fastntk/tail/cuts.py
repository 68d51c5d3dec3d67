"""Coefficients from the jump of a function across its branch cut.

    a_n = (1/π) ∫₀^∞ Im K(e^t + i0) e^(−nt) dt

The trapezoid rule in log t converges like exp(−π²/step). All n of one octave [2^e, 2^(e+1)) use the
nodes t_j = 2^(−j/4) from j = `first_node(e)` on, so a value does not depend on which others are
asked for with it.
"""

import math

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, load, repeat, store
from fastntk._runtime.types import Floats, Integers

NODES_PER_OCTAVE = 4  # nodes, for an error of exp(−57)
REACH = 22  # nodes above t = 2^−e; the largest has exp(−nt) < exp(−45)
_STEP = math.log(2) / NODES_PER_OCTAVE
_LANES = 16
_SMALL = 48  # from this node on nt < 1/45, and exp(−nt) is a short polynomial
_SMALL_SERIES = tuple((-1) ** k / math.factorial(k) for k in range(7, -1, -1))


def octave(n: Floats) -> Integers:
    return np.frexp(n)[1].astype(np.int64) - 1


def first_node(octaves: Integers) -> Integers:
    return NODES_PER_OCTAVE * octaves - REACH


def node_count(halvings: float) -> int:
    """Return how many nodes reach down to t = 2^−halvings/n."""
    return math.ceil((REACH + NODES_PER_OCTAVE * (halvings + 1)) / _LANES) * _LANES


def nodes(j: Integers) -> Floats:
    return 2.0 ** (-j / NODES_PER_OCTAVE)


@inline
def _decays(n: float, t: Floats, terms: Floats) -> None:
    """Set terms = t·exp(−nt)."""
    for j in range(_SMALL):
        terms[j] = t[j] * math.exp(-n * t[j])
    for j in range(_SMALL, len(t), _LANES):
        x, decay = load(t, j, _LANES) * n, repeat(0.0, _LANES)
        for coefficient in _SMALL_SERIES:
            decay = fma(decay, x, coefficient)
        store(terms, j, decay * load(t, j, _LANES))


@jit
def _sums(n: Floats, ascending: Integers, t: Floats, jumps: Floats, starts: Integers) -> Floats:
    sums = np.empty((len(jumps), len(n)))
    terms, lanes = np.empty(len(t)), np.empty(_LANES)
    previous = 0.0
    for i in ascending:
        if n[i] != previous:  # a table has the same points in every octave
            _decays(n[i], t, terms)
            previous = n[i]
        for row in range(len(jumps)):
            at, total = row * jumps.shape[1] + starts[i], repeat(0.0, _LANES)
            for j in range(len(t) - _LANES, -1, -_LANES):
                total = fma(load(jumps, at + j, _LANES), load(terms, j, _LANES), total)
            store(lanes, 0, total)
            result = 0.0
            for lane in range(_LANES - 1, -1, -1):
                result += lanes[lane]
            sums[row, i] = result * (_STEP / math.pi)
    return sums


def integrate(n: Floats, jumps: Floats, starts: Integers, count: int) -> Floats:
    """Return 2^e·a_n for each row of jumps, where e is the octave of n.

    jumps[row, starts[i]:][:count] holds Im K at the nodes of n[i].
    """
    reduced = 2 * np.frexp(n)[0]
    return _sums(reduced, reduced.argsort(), nodes(np.arange(count) - REACH), jumps, starts)
