"""tools/check_data.py has a checker for every stored file, and notices a wrong digit."""

import json

import check_data
import pytest
from stored_values import CHECKERS
from support import load


def test_every_file_has_a_checker_and_every_checker_a_file():
    assert check_data.files_to_check(check_data.DATA) == sorted(CHECKERS)


@pytest.mark.parametrize("name", CHECKERS)
def test_a_default_run_has_values_to_draw_from(name):
    values = CHECKERS[name](check_data.DATA / name)
    assert sum(not value.is_slow for value in values) >= 8


@pytest.mark.parametrize(
    ("a_0", "status"), [("0.31830988618379067154", 0), ("0.31830988618379067164", 1), ("nan", 1)]
)
def test_a_wrong_nineteenth_digit_is_found(a_0, status, tmp_path, capsys):
    case = load("coefficients")[0]  # NTK(1), whose a_0 is 1/π
    case |= {"n": case["n"][:3], "value": [a_0, *case["value"][1:3]]}
    (tmp_path / "coefficients.json").write_text(json.dumps([case]))
    assert check_data.main(["--folder", str(tmp_path)]) == status
    verdict = "FAILED at a_0 of ntk:depth=1,beta=0" if status else "ok"
    assert capsys.readouterr().out.endswith(f"precision 1.0e-19, {verdict}\n")


def test_a_wrong_cell_of_a_release_is_found(tmp_path):
    name = "0.3.0/cube.csv"
    table = (check_data.DATA / name).read_text("utf-8")
    (tmp_path / name).parent.mkdir()
    for cell, status in (("3.8955120097", 0), ("3.8955120099", 1)):
        (tmp_path / name).write_text(table.replace("3.8955120097", cell), "utf-8")
        assert check_data.main(["--folder", str(tmp_path), "--count", "99"]) == status


def test_a_file_without_a_checker_fails(tmp_path, capsys):
    (tmp_path / "new.json").write_text("[]")
    assert check_data.main(["--folder", str(tmp_path)]) == 1
    assert "has no checker" in capsys.readouterr().out
