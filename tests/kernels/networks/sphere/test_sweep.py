"""Jets that are interpolated in the gap, against a double integral at each gap."""

import numpy as np
import pytest

from fastntk.kernels.networks.activations.catalogue import BY_NAME
from fastntk.kernels.networks.sphere.general.by_parts import ByParts
from fastntk.kernels.networks.sphere.general.sweep import Sweep


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "root"), [("hard_tanh", 1), ("relu6", 0.3), ("relu6", 4), ("selu", 0.1), ("step", 1)]
)
def test_interpolated_jets_keep_the_digits_of_the_integrals(name, root, monkeypatch):
    floats = ByParts(BY_NAME[name].shape, root)
    gaps = np.exp(-np.arange(0.05, 60, 0.05))
    checked = slice(7, None, 31)
    exact = [floats.series(1 - gap, gap, 18) for gap in gaps[checked]]

    calls = []
    series = floats.series
    monkeypatch.setattr(floats, "series", lambda *x: calls.append(x) or series(*x))
    jets = Sweep(floats, root**2).jets(gaps, 18)
    assert len(calls) < len(gaps) * 0.6

    terms = np.stack([one.terms for one in exact], axis=-1)
    assert (abs(jets.terms[..., checked] - terms) <= 2e-13 * terms.sum(axis=0)).all()
    deficits = np.array([one.deficit for one in exact]) * gaps[checked] * root**2
    np.testing.assert_allclose(jets.deficits[checked], deficits, 2e-14)
