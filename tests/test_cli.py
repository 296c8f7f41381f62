"""The commands. `.ci/newest` runs the demo, twice."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.cli import main
from jaxnet.cli.display import show_fit


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A command in a process of its own. Most compile for far longer than they compute."""
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", raising=False)

    def run(line, *paths, without=(), **environment):
        program = f"import sys; sys.modules |= dict.fromkeys({without!r}); import jaxnet.cli as cli"
        return subprocess.run(
            [sys.executable, "-c", f"{program}; cli.main()", *line.split(), *paths],
            cwd=tmp_path,
            env=os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"} | environment,
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def run_twice(run, tmp_path):
    """The first result, once a second run has found all of its programs in the cache."""

    def run_twice(line, *paths, removing=None):
        first = run(line, *paths)
        assert first.returncode == 0, first.stderr
        if removing:
            shutil.rmtree(tmp_path / removing)
        second = run(line, *paths, JAX_LOG_COMPILES="1")
        assert second.stdout == first.stdout, second.stderr
        needed = second.stderr.count("Finished XLA compilation of")
        assert needed == second.stderr.count("Persistent compilation cache hit") > 0
        return first

    return run_twice


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """The message of a command that fails. In this process, which has imported JAX already."""

    def refusal(line):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["jaxnet", *line.split()])
        with mock.patch.dict(os.environ), pytest.raises(SystemExit, match=r"^1$"):
            main()
        return capsys.readouterr().err

    return refusal


def figure(label, output):
    return float(re.search(rf"{label}\s+([\d.]+)", output)[1])


def test_simulate_reconstruct_score(run, run_twice, tmp_path):
    run_twice("simulate --noise 0.05 --runs 30 --out data.csv --truth truth.csv")
    result = run("reconstruct data.csv --method augmented --out links.csv")
    assert "Method: AugmentedBP, as asked" in result.stdout, result.stderr
    assert pd.read_csv(tmp_path / "data.csv").shape == (750, 25)
    links = pd.read_csv(tmp_path / "links.csv")
    assert list(links) == ["source", "target", "score", "called", "sign"]
    assert len(links) == 23**2
    assert figure("AUPR", run_twice("score links.csv truth.csv --skip-target RP").stdout) > 0.6


def test_reactions_are_shown_with_their_errors(capsys):
    show_fit(jn.io.load_fit(Path(__file__).parent / "stored/TrajectoryFit.v1.json"))
    shown = capsys.readouterr().out
    assert "A -> B at (0.800" in shown
    assert 0.5 < figure("held-out runs:", shown) < 1.5


@pytest.mark.slow
def test_two_public_files_as_one_experiment(run, public_data):
    result = run(
        "reconstruct --method correlation --out links.csv", *public_data.glob("irma/switch_*.csv")
    )
    assert "Fewer runs (2) than species (5)" in result.stderr
    assert figure("chance", run("score links.csv", public_data / "irma/network.tsv").stdout) == 0.4


def test_dream4_with_its_perturbation_and_a_prior_into_every_format(
    run, run_twice, tmp_path, public_data
):
    (tmp_path / "prior.csv").write_text("source,target,weight\nG1,G2,forbidden\n")
    (tmp_path / "tfs.txt").write_text("\n".join(f"G{gene}" for gene in range(1, 10)))
    outputs = "links.csv", "net.graphml", "net.sif", "model.xml", "fit.json", "net.png"
    result = run_twice(
        "reconstruct --perturbed 0:500 --prior prior.csv --regulators tfs.txt"
        + "".join(f" --out {name}" for name in outputs),
        public_data / "dream4/insilico_size10_1_timeseries.tsv",
    )
    assert "Method: StepRegression, since a perturbation" in result.stdout, result.stderr
    assert "5 runs" in result.stderr
    starts = [(tmp_path / name).read_bytes()[:4] for name in outputs]
    assert starts == [b"sour", b"<?xm", b"G1\td", b"<?xm", b'{"fo', b"\x89PNG"]
    scores = pd.read_csv(tmp_path / "links.csv").set_index(["source", "target"]).score
    assert scores["G1", "G2"] == scores["G10", "G3"] == 0
    truth = public_data / "dream4/DREAM4_GoldStandard_InSilico_Size10_1.tsv"
    assert figure("AUPR", run("score links.csv", truth).stdout) > 0.6


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reconstruct absent.csv --out links.csv", "Cannot read absent.csv"),
        ("reconstruct short.csv --out links.csv", "Too few samples"),
        ("reconstruct short.csv --out short.csv", "would be overwritten"),
        ("reconstruct short.csv --out nowhere/links.csv", "there is no folder nowhere"),
        ("reconstruct short.csv --perturbed 500", "START:END"),
        ("score short.csv short.csv", "no header with the columns source"),
        ("simulate --window 0 --out data.csv", "window must be above 0"),
        ("demo --out demo.txt", "Cannot save a picture as demo.txt"),
        ("simulate --runs 99999999 --out data.csv", "limited to"),
    ],
)
def test_errors_name_the_cause_and_leave_no_file(line, message, refusal, tmp_path):
    (tmp_path / "short.csv").write_text("time,A\n0,1\n1,2\n")
    assert message in refusal(line)
    assert [path.name for path in tmp_path.iterdir()] == ["short.csv"]


@pytest.mark.parametrize(
    ("line", "module", "extra", "packages"),
    [
        ("demo --out demo.png", "matplotlib", "plot", ["matplotlib", "networkx"]),
        ("simulate model.xml --out data.csv", "libsbml", "sbml", ["python-libsbml"]),
        ("study --scheduler inproc://unused --out grid", "distributed", "cluster", ["dask"]),
    ],
)
def test_a_missing_extra_stops_a_command_with_a_hint(line, module, extra, packages, run, tmp_path):
    result = run(line, without=[module])
    error, hint = result.stderr.split(" Run: ")
    assert (result.returncode, error) == (1, f"Error: This needs the {extra} extra.")
    command = shlex.split(hint)
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert [re.match(r"[\w-]+", requirement)[0] for requirement in command[4:]] == packages
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command",
    ["", "demo", "simulate", "reconstruct", "score", "study", "nca", "nca check", "nca fit"],
)
def test_help_imports_nothing_heavy(command, run):
    result = run(f"{command} --help", without=["jax", "numpy", "scipy", "pandas", "pyarrow"])
    assert f"{command} [OPTIONS]" in result.stdout, result.stderr


def test_imports_start_no_backend_and_numerical_names_load_nothing_for_files_and_commands():
    program = (
        "import pkgutil, sys, jaxnet as jn\n"
        "jn.simulate, jn.reconstruct, jn.nca\n"
        "print(*sys.modules)\n"
        "for module in pkgutil.walk_packages(jn.__path__, 'jaxnet.'): __import__(module.name)"
    )
    no_backend = os.environ | {"JAX_PLATFORMS": "none"}  # starting one raises
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, env=no_backend)
    loaded = loaded.split()
    assert "jaxnet.nca" in loaded
    assert not {"pandas", "pyarrow", "matplotlib", "optax", "rich", "typer"} & set(loaded)


def test_nca_check(run_twice, refusal, tmp_path):
    (tmp_path / "network.csv").write_text("tf,target\nCrp,a\nCrp,b\nFnr,b\n")
    result = run_twice("nca check network.csv --out verdict.csv --plot parts.svg --paper")
    assert "Fnr (1 target): confounded with Crp." in result.stdout, result.stderr
    assert "The paper's test rejects" in result.stdout
    assert pd.read_csv(tmp_path / "verdict.csv")["activity"].tolist() == [1, 0]
    assert (tmp_path / "parts.svg").stat().st_size
    assert "would be overwritten" in refusal("nca check network.csv --out network.csv")


def test_nca_fit(run_twice, tmp_path, public_data):
    files = (public_data / f"kao2004_ecoli/{name}.csv" for name in ("expression", "connectivity"))
    result = run_twice("nca fit --out results/kao --plot activities.png", *files)
    assert figure("Variation explained:", result.stdout) > 80, result.stderr
    activities = pd.read_csv(tmp_path / "results/kao/activities.csv", index_col=0)
    assert activities.shape == (16, 23)
    # On the switch to acetate, IclR releases the glyoxylate shunt.
    assert activities.loc["IclR"].iloc[-5:].mean() < activities.loc["IclR"].iloc[:5].mean() - 1


def test_study(run_twice, refusal, tmp_path):
    model = jn.ReactionNetwork(
        [jn.mass_action("A -> B", 1.0), jn.mass_action("B + C -> C", 0.5)], initial=[1, 2, 3]
    )
    jn.io.write_sbml(model, tmp_path / "chain.xml")
    line = "study chain.xml --method Correlation --runs 4 --samples 6 --window 2 --out grid"
    options = "--noise 0,15% --set cutoff=0.2,0.9 --repeats 3 --plot grid/aupr.png"
    result = run_twice(f"{line} {options}", removing="grid")
    assert "12 of 12 trials" in result.stderr
    table = pd.read_csv(tmp_path / "grid/results.csv")
    assert table[["cutoff", "noise", "repeat"]].values.tolist() == [
        [cutoff, noise, repeat]
        for cutoff in (0.2, 0.9)
        for noise in (0, 0.15)
        for repeat in range(3)
    ]
    assert {*table["model"], *table["starts"], *table["spread"]} == {"chain", "initial", 0.5}
    assert f"{table['aupr'][:3].mean():.3f} (" in result.stdout
    assert (tmp_path / "grid/aupr.png").read_bytes().startswith(b"\x89PNG")

    other = refusal(f"{line} --noise 0,0.2 --set cutoff=0.2,0.9")
    assert "different study: noise is [0.0, 0.15] there, and [0.0, 0.2] here" in other
    assert "--runs takes whole numbers, not '4;5'" in refusal("study --runs 4;5 --out x")
