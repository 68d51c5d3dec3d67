"""What each release wrote still opens, whole, and today's commands write the same columns."""

import json
import pickle
import shutil
import struct

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone
from support import ROOT, assert_relative

import fastntk
from fastntk import NNGP, NTK, ExpPower, Laplace, campaign, cli
from fastntk import sklearn as adapters

STORED = ROOT / "tests" / "data" / "0.1.0"
COMMANDS = {
    "table": "table ntk:depth=4,beta=1 laplace --order 70",
    "spectrum": "spectrum nngp:depth=3 exppower:gamma=0.5,sigma=2 --dim 5 --degree 8",
}
READERS = {
    "csv": pd.read_csv,
    "npy": lambda path: pd.DataFrame(np.load(path)),
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(("name", "bound"), [("table", 1e-13), ("spectrum", 1e-11)])
def test_tables(name, bound, suffix, tmp_path):
    paths = STORED / f"{name}.{suffix}", tmp_path / f"{name}.{suffix}"
    assert cli.main([*COMMANDS[name].split(), "-o", str(paths[1])]) == 0
    then, now = map(READERS[suffix], paths)
    assert list(now.dtypes.items()) == list(then.dtypes.items())
    assert_relative(now.to_numpy(), then.to_numpy(), bound)
    if suffix == "parquet":
        then, now = (pq.read_schema(path).metadata | {b"fastntk.version": b""} for path in paths)
        assert now == then


def test_pickled_kernels():
    stored = pickle.loads((STORED / "kernels.pickle").read_bytes())
    fresh = [NTK(4, 1), NNGP(3), ExpPower(0.5, 2), Laplace(3)]
    fresh += [
        adapters.NTK(2, 0.5),
        adapters.NNGP(2),
        adapters.ExpPower(1.5, 2),
        adapters.Laplace(3),
    ]
    assert stored == fresh
    assert list(map(str, stored)) == list(map(str, fresh))
    points = np.random.default_rng(0).random((5, 3))
    for then, now in zip(stored[:4], fresh[:4], strict=True):
        assert hash(then) == hash(now)
        assert (then.taylor(100) == now.taylor(100)).all()
        assert (then.gram(points) == now.gram(points)).all()
    for then, now in zip(stored[4:], fresh[4:], strict=True):
        assert then.get_params() == now.get_params()
        assert (clone(then).bounds == now.bounds).all()
        assert (then(points, eval_gradient=True)[1] == now(points, eval_gradient=True)[1]).all()


def test_a_pickled_adapter_with_no_bias_keeps_it_fixed():
    half, zero = b"G" + struct.pack(">d", 0.5), b"G" + struct.pack(">d", 0)
    before, _, after = (STORED / "kernels.pickle").read_bytes().rpartition(half)
    kernel = pickle.loads(before + zero + after)[4]
    assert (kernel.beta, kernel.beta_bounds, len(clone(kernel).theta)) == (0, (1e-5, 1e5), 0)


def test_a_campaign_is_read_and_summarised_but_not_continued(tmp_path, capsys):
    path = shutil.copy(STORED / "campaign.jsonl", tmp_path / "c.jsonl")
    content, summary = path.read_bytes(), campaign.read(path)
    assert summary.records == [json.loads(line) for line in content.splitlines()]
    assert str(summary).startswith("3 kernels, 0 failed\n396 coefficients")
    assert cli.main(["validate", "--random", "4", "--seed", "5", "-o", str(path)]) == 2
    out, err = capsys.readouterr()
    assert out == f"{summary}\n"
    assert f"version '0.1.0', and version '{fastntk.__version__}'" in err
    assert path.read_bytes() == content


@pytest.mark.slow
def test_a_campaign_today_has_the_same_fields():
    then, now = campaign.read(STORED / "campaign.jsonl").records[0], campaign.run(1, 3).records[0]
    assert list(now) == list(then)
    assert list(now["checks"][0]) == list(then["checks"][0])


def test_the_kernels_that_release_0_2_0_pickled():
    network = fastntk.NTK(2, 0.5, activation="gelu", bias_var=0.1, residual=True)
    made = [
        network.normalized(),
        2 * network * fastntk.Matern(1.5) ** 2 + fastntk.Polynomial([1, 0, 3]),
        fastntk.NNGP(3, activation="leaky_relu", slope=0.2),
    ]
    stored = pickle.loads((STORED.parent / "0.2.0" / "kernels.pickle").read_bytes())
    assert stored == made
    assert [kernel(0.3) for kernel in stored] == [kernel(0.3) for kernel in made]
