import json
import subprocess
import sys

import pandas as pd
import pytest

import gridsocl as gs
from gridsocl.cli import main
from tests.helpers import REFERENCE, reference_case


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()

    return command


def test_json_is_all_that_is_printed(run):
    (fit,) = json.loads(run(f"fit {REFERENCE / 'far-complete.csv'} --preset paper --json").out)[
        "fits"
    ]
    posterior = gs.infer(reference_case("far-complete")[0], gs.Model.paper())
    assert list(fit) == ["subject", "log_evidence", "error", "parameters"]
    assert fit["parameters"] == posterior.summary().to_dict("index")


def test_the_example_with_every_output(run, tmp_path):
    printed = run(
        "fit --example --out p.h5 --plot p.png --csv s.csv --regressors r.csv --draws d.nc"
    ).out
    assert "mu[B]" in printed and "sigma =" in printed
    assert len(pd.read_csv("r.csv")) == 60 and (tmp_path / "p.png").stat().st_size > 10_000
    assert run("show p.h5").out == printed.replace("demonstrator", "p")


def test_simulate_then_fit_show_group_and_compare(run, tmp_path):
    run("simulate --subjects 4 --reward-values -1 1 --alpha 0.3 --hide-both 1 --out t.csv")
    assert "--blank" in run("fit t.csv", code=1).err
    fitted = run("fit t.csv --blank unseen --prior beta=halfnorm(scale=2) --out c.h5 --json").out
    assert run("show c.h5 --json --plot f.png").out == fitted
    assert "Subject 3" in run("show c.h5 --subject 3").out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.h5", "f.png", "t.csv"]
    group = json.loads(run("group t.csv --blank missed --preset hbayesdm --json --out g.h5").out)
    assert list(group["group"]) == [
        "alpha_at_location",
        "beta_at_location",
        "scale_alpha",
        "scale_beta",
    ]
    assert list(group["subjects"]["1"]["beta"]) == ["mean", "sd"]
    assert "scale_beta" in run("show g.h5").out
    assert (
        "protected_exceedance"
        in run("compare t.csv --blank missed --learner delta --learner wsls").out
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nothing.csv", "no such file"),
        ("fit --example --learner x", "no learner"),
        ("fit --example --prior alpha", "NAME=VALUE"),
        ("fit --example --tolerance 0", "tolerance"),
        ("fit --example --out no/such/p.h5", "folder does not exist"),
        ("fit --example --plot p.doc", "--plot needs"),
        ("fit t.csv --csv t.csv", "would overwrite"),
        ("show nothing.h5", "no file"),
        ("simulate --hide-choices 99", "Cannot hide"),
    ],
)
def test_bad_input_gives_one_message(run, line, message):
    printed = run(line, code=1)
    assert not printed.out and message in printed.err.splitlines()[-1]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gridsocl", "fit", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [
        name for name in ("numpy", "numba", "xarray", "scipy", "pandas") if name in imported
    ]
