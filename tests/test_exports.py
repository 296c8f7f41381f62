import csv
import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import InputError
from jaxnet.estimators.fit import Fit

AWKWARD = ("=A1", "NF-κB", "<b>", "$x$", "two words", 'a,"b"', "R&D's", "]]>")
WRITERS = ["write_links", "write_graphml", "write_sif"]


def fit_of(names=("A", "B", "C", "alone"), **changes):
    """The first species raises the second, which lowers the third, which affects itself."""
    probabilities, signs = np.full((len(names),) * 2, 0.125), np.zeros((len(names),) * 2, int)
    probabilities[[1, 2, 2], [0, 1, 2]] = 0.75, 1, 0.625
    signs[[1, 2], [0, 1]] = 1, -1
    fit = Fit(
        method="ByHand",
        scores=-jnp.log1p(-probabilities),
        links=jnp.asarray(probabilities > 0.5),
        status=jnp.zeros(len(names), int),
        dictionary=Dictionary([], names),
        findings=None,
        probabilities=jnp.asarray(probabilities),
        signs=jnp.asarray(signs),
    )
    return dataclasses.replace(fit, **changes)


def rows_of(path, separator=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def test_the_dataframe_of_links_is_the_file_with_names_as_they_are(tmp_path):
    jn.io.write_links(fit := fit_of(AWKWARD), path := tmp_path / "links.parquet")
    table = jn.io.link_table(fit)
    pd.testing.assert_frame_equal(table, pd.read_parquet(path))
    assert table.loc[1, "source"] == "=A1"


def test_links_table_lists_every_pair_best_first(tmp_path):
    jn.io.write_links(fit_of(), path := tmp_path / "links.csv")
    lines = path.read_text().splitlines()
    assert lines[:2] == ["source,target,score,called,probability,sign", "B,C,inf,1,1,-1"]
    assert [row[3] for row in rows_of(path)[1:]] == ["1"] * 3 + ["0"] * 13


@pytest.mark.parametrize(
    ("absent", "extra"),
    [(["signs"], ["probability"]), (["probabilities"], ["sign"]), (["signs", "probabilities"], [])],
)
def test_only_what_the_fit_has_is_written(absent, extra, tmp_path):
    fit = fit_of(**dict.fromkeys(absent))
    jn.io.write_links(fit, path := tmp_path / "links.csv")
    assert rows_of(path)[0] == ["source", "target", "score", "called", *extra]
    jn.io.write_graphml(fit, path := tmp_path / "links.graphml")
    assert ("probability" in nx.read_graphml(path).edges["A", "B"]) == ("probability" in extra)


@pytest.mark.parametrize("name", ["links.tsv", "links.csv.gz", "links.parquet"])
def test_a_links_table_reads_back(name, tmp_path):
    jn.io.write_links(fit := fit_of(AWKWARD, scores=fit_of(AWKWARD).probabilities), tmp_path / name)
    ranking = jn.io.read_links(tmp_path / name)
    order = np.ix_(*[[ranking.species.index(name) for name in AWKWARD]] * 2)
    np.testing.assert_allclose(ranking.scores[order], fit.scores)
    np.testing.assert_array_equal(ranking.links[order], fit.links)


def test_a_failed_target_comes_last_with_blank_scores(tmp_path):
    fit = fit_of(scores=fit_of().scores.at[0].set(jnp.nan))
    jn.io.write_links(fit, path := tmp_path / "links.csv")
    assert [row[1:3] for row in rows_of(path)[-4:]] == [["A", ""]] * 4


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
@pytest.mark.parametrize("name", [*AWKWARD[1:], "a\tb", "a\nb", "a\rb", "a\x07b"])
def test_a_links_table_holds_any_name(name, suffix, separator, tmp_path):
    jn.io.write_links(fit_of(("=A1", name, "C")), path := tmp_path / f"links.{suffix}")
    assert {row[0] for row in rows_of(path, separator)[1:]} == {"'=A1", name, "C"}


def test_graphml_reads_back(tmp_path):
    jn.io.write_graphml(fit_of(), path := tmp_path / "network.graphml")
    graph = nx.read_graphml(path)
    assert graph.is_directed()
    assert list(graph) == ["A", "B", "C", "alone"]
    assert list(graph.edges(data="interaction")) == [
        ("A", "B", "activates"),
        ("B", "C", "inhibits"),
        ("C", "C", "affects"),
    ]
    assert graph.edges["B", "C"] == {
        "name": "B (inhibits) C",
        "interaction": "inhibits",
        "sign": -1,
        "probability": 1,
        "score": np.inf,
    }
    assert graph.edges["A", "B"]["score"] == pytest.approx(np.log(4))
    assert ">Infinity<" in path.read_text()


def test_graphml_keeps_names_exactly(tmp_path):
    names = (*AWKWARD, "a\tb", "a\r\nb", " padded ")
    jn.io.write_graphml(fit_of(names), path := tmp_path / "network.graphml")
    graph = nx.read_graphml(path)
    assert tuple(graph) == names
    assert graph.has_edge("=A1", "NF-κB")


def test_sif_lists_links_and_then_lone_species(tmp_path):
    jn.io.write_sif(fit_of(AWKWARD), path := tmp_path / "network.sif")
    assert path.read_text("utf-8").splitlines() == [
        "NF-κB\tinhibits\t<b>",
        "=A1\tactivates\tNF-κB",
        "<b>\taffects\t<b>",
        *AWKWARD[3:],
    ]


def test_a_network_without_links_keeps_its_species(tmp_path):
    fit = fit_of(("two words", "B", "C"), links=jnp.zeros((3, 3), bool))
    jn.io.write_sif(fit, path := tmp_path / "network.sif")
    assert path.read_text() == "two words\t\nB\t\nC\t\n"
    jn.io.write_graphml(fit, path := tmp_path / "network.graphml")
    assert tuple(nx.read_graphml(path)) == fit.species


def test_a_known_network_is_exported_too(tmp_path):
    model = jn.ReactionNetwork([jn.mass_action("A -> B", 1.0)])
    jn.io.write_sif(model, path := tmp_path / "network.sif")
    assert path.read_text() == "A\taffects\tA\nA\taffects\tB\n"
    jn.io.write_graphml(model, path := tmp_path / "network.graphml")
    assert list(nx.read_graphml(path).edges) == [("A", "A"), ("A", "B")]


@pytest.mark.parametrize(
    ("writer", "name"),
    [("write_graphml", name) for name in ("", "a\x07b", "a\0b", "a\uffff")]
    + [("write_sif", name) for name in ("", "a\tb", "a\nb", "a\x07b", " a", "a ")],
)
def test_a_name_that_the_format_cannot_hold_is_refused(writer, name, tmp_path):
    (path := tmp_path / "network").write_text("before")
    with pytest.raises(InputError, match="cannot hold") as refusal:
        getattr(jn.io, writer)(fit_of(("A", "B", name)), path)
    assert repr(name) in str(refusal.value)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_batch_or_a_missing_folder_is_refused(writer, tmp_path):
    write, batch = getattr(jn.io, writer), jax.tree.map(lambda a: jnp.stack([a, a]), fit_of())
    with pytest.raises(InputError, match="batch"):
        write(batch, tmp_path / "network")
    with pytest.raises(InputError, match="no folder"):
        write(fit_of(), tmp_path / "absent" / "network")


def test_exports_need_no_plot_extra():
    code = "import sys, jaxnet.io.graphs; print({'networkx', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
