"""Labelled input and output."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from mixtures import likeness, mixture
from nca_reference import pattern

import jaxnet as jn

GENES, SAMPLES = ["g2", "g10", "g1"], ["s1", "s2", "s3", "s4"]
NETWORK = pd.DataFrame([[1, 0], [1, -1], [0, 1]], GENES, ["A", "B"])
TRUTH = mixture(NETWORK.to_numpy() != 0, 4)
DATA = pd.DataFrame(TRUTH.expression, GENES, SAMPLES)


def edges(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "weight"])


def saved(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, "utf-8")
    return tmp_path / "table.csv"


def test_confounded_regulators_do_not_stop_the_others():
    truth = mixture(pattern("110,110,001"), 4)
    fit = jn.nca.fit(truth.expression, pattern("110,110,001"))
    assert likeness(fit.activities, truth.activities)[2] == pytest.approx(1)
    assert np.isnan(fit.activities[:2]).all()
    np.testing.assert_array_equal(fit.verdict.confounded, pattern("010,100,000"))


def test_the_verdict_is_taken_on_the_genes_that_were_measured():
    blanked = DATA.copy()
    blanked.iloc[[0, 2]] = np.nan
    for data in blanked, DATA.loc[["g10"]]:
        fit = jn.nca.fit(data, NETWORK)
        assert not fit.verdict.activities.any()
        assert fit.activity_table().isna().all(axis=None)
        assert fit.verdict.table()["cure"].tolist() == ["measure g2", "measure g1"]
        assert "1 of the network's 3 genes" in fit.notes[0]
    fit = jn.nca.fit(blanked, NETWORK)
    assert np.isnan(fit.fitted).all(1).tolist() == [True, False, True]
    assert np.isnan(fit.weights[0]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("data", "network"),
    [
        (DATA.T, NETWORK),
        (DATA, NETWORK.sort_index()),
        (DATA, NETWORK.rename(index=str.upper)),
        (DATA, NETWORK.replace(0, np.nan)),
        (DATA.reset_index(), NETWORK.reset_index()),
        (pd.concat([DATA, DATA.set_axis(["x", "y", "y"])]), NETWORK),
        (
            DATA,
            edges(
                ("A", "g10", 1), ("B", "g1", 1), ("A", "g2", 1), ("B", "g10", -1), ("A", "g2", 1)
            ),
        ),
        (DATA, scipy.sparse.csr_matrix(NETWORK.to_numpy())),
    ],
)
def test_every_form_gives_the_same_fit_in_the_order_of_the_data(data, network):
    expected, fit = jn.nca.fit(DATA.to_numpy(), NETWORK.to_numpy()), jn.nca.fit(data, network)
    assert (fit.genes, fit.samples) == (tuple(GENES), tuple(SAMPLES))
    np.testing.assert_allclose(fit.weights, expected.weights, atol=1e-9)
    np.testing.assert_allclose(fit.activities, expected.activities, atol=1e-9)


def test_genes_that_go_by_numbers():
    data, network = (x.set_axis([2, 10, 1]).rename_axis("gene_id") for x in (DATA, NETWORK))
    fit = jn.nca.fit(data.reset_index(), network.iloc[::-1])
    assert (fit.genes, fit.samples) == (("2", "10", "1"), tuple(SAMPLES))


def test_a_regulator_that_is_called_tf(tmp_path):
    found = jn.io.read_network(saved(tmp_path, "gene,TF,B\ng1,1,0\ng2,0,1\n"))
    assert found.names == (("g1", "g2"), ("TF", "B"))
    numbered = jn.io.read_network(saved(tmp_path, "gene,TF\n11,7157\n12,4609\n"))
    assert numbered.names == (("11", "12"), ("7157", "4609"))


def test_regulators_that_differ_only_in_case_are_pointed_out():
    verdict = jn.nca.identify(edges(("Crp", "g1", 1), ("CRP", "g2", 1)))
    assert "differ only in case: Crp, CRP" in verdict.report()


def test_a_padded_title_and_row_numbers_before_numeric_names(tmp_path):
    text = "Experiment 3,log2 ratio,,\n,gene,a,b\n0,7,1,2\n1,1,3,4\n"
    assert jn.io.read_expression(saved(tmp_path, text)).to_dict("index")["1"] == {"a": 3, "b": 4}


def test_sparse_data():
    dense, sparse = (
        jn.nca.fit(form(DATA.to_numpy()), NETWORK) for form in (np.array, scipy.sparse.csr_array)
    )
    np.testing.assert_array_equal(dense.activities, sparse.activities)


@pytest.mark.parametrize(
    ("data", "network", "message"),
    [
        (DATA, edges(("A", "g1", 1), ("A", "g1", -1)), "different signs or weights: A -> g1"),
        (DATA.set_axis(["g1", "g2", "g1"]), NETWORK, "these repeat: g1"),
        (DATA, NETWORK.set_axis(["A", "A"], axis=1), "these repeat: A"),
        (
            DATA,
            edges(("A", "TP53", 1), ("A", "MYC", 1)),
            "0 of 2 genes matched.*TP53, MYC.*g2, g10",
        ),
        (DATA.set_axis(["Tp53", "tp53", "x"]), edges(("A", "TP53", 1)), "0 of 1 genes matched"),
        (DATA.assign(Length=900), NETWORK, "column Length is an annotation"),
        (DATA, NETWORK.T, "wrong way round"),
        (DATA, edges(("A", None, 1)), "no name in row 0, column target"),
        (DATA, edges(("A", "g1", "maybe")), "'maybe' in row 0"),
        (DATA.to_numpy(), edges(("A", "g1", 1)), "no order of genes"),
        (DATA.assign(s2="high"), NETWORK, "'high' in row g2, column s2"),
    ],
)
def test_bad_tables(data, network, message):
    with pytest.raises(jn.InputError, match=message):
        jn.nca.fit(data, network)


@pytest.mark.parametrize(
    "text",
    [
        "source,target,weight\nA,g2,1\nA,g10,1\nB,g10,-1\nB,g1,1\n",
        "My network\n\nTarget Gene;TF;Effect\ng2;A;+\ng10;A;Activation\n;;\ng10;B;-\ng1;B;1,0\n",
        ",regulator,gene_id,effect\n0,A,g2,+\n1,A,g10,?\n2,A,g10,+\n3,B,g10,repressor\n4,B,g1,+\n",
        "A\tg2\t1\nA\tg10\t1\nB\tg10\t-1\nB\tg1\t1\nC\tg1\t0\n",
        "# exported on Monday, 3 May, by hand, twice\ngene,A,B\ng2,1,0\ng10,1,-1\ng1,,1\n",
        "source,target,sign,weight\nA,g2,+,1\nA,g10,+,1\nB,g10,-,1\nB,g1,+,1\n",
        "tf,gene,Mode (in vivo)\nA,g2,up\nA,g10,up\nB,g10,down\nB,g1,up\n",
        "tf,gene,is_stimulation,is_inhibition\nA,g2,1,0\nA,g10,1,0\nB,g10,0,1\nB,g1,1,0\n",
        "A\tg2\tActivation\t17\nA\tg10\t+\t4\nB\tg10\tRepression\t9\nB\tg1\t+\t2\n",
        "A activates g2\nA activates g10\nB inhibits g10\nB activates g1\n",
        '"tf" "gene" "mor"\n"1" "A" "g2" 1\n"2" "A" "g10" 1\n"3" "B" "g10" -1\n"4" "B" "g1" 1\n',
        "TF,g2,g10,g1\nA,1,1,0\nB,0,-1,1\n",
        ",gene,A,B\n0,g2,TRUE,0\n1,g10,TRUE,-1\n2,g1,FALSE,1\n",
        '"A" "B"\n"g2" 1 0\n"g10" 1 -1\n"g1" 0 1\n',
        "\ufeffWiring,,\r\n,A,B\r\ng2,1,0\r\ng10,1,-1\r\ng1,0,1\r\n",
    ],
)
def test_networks_as_people_save_them(tmp_path, text):
    assert jn.io.read_network(saved(tmp_path, text)) == jn.nca.as_pattern(NETWORK)


@pytest.mark.parametrize(
    "text",
    [
        "gene,0,5\ng1,1.5,NA\n007,-2,3\n",
        "Experiment 3, cold\n\nID;0;5\ng1;1,5;\n\n007;-2;3\n",
        "0\t5\ng1\t1.5\tNA\n007\t-2\t3\n",
        "#gene\t0\t5\ng1\t1.5\tn/a\n007\t-2\t3\n",
        ",gene,0,5\n0,g1,1.5,\n1,007,-2,3\n",
    ],
)
def test_expression_as_people_save_it(tmp_path, text):
    expected = pd.DataFrame([[1.5, np.nan], [-2, 3]], ["g1", "007"], ["0", "5"])
    pd.testing.assert_frame_equal(
        jn.io.read_expression(saved(tmp_path, text)), expected, check_names=False
    )


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        ("read_network", "factor,locus\nA,g1\nA,g2\n", "is 'factor, locus' a header or an edge"),
        ("read_network", "1,0\n1,1\n0,1\n", "needs a header"),
        ("read_network", "source,target,sign\nA,g1,+\nA,g1,-\n", "table.csv: .* A -> g1"),
        ("read_network", "ARID1A,101,1\nMYC,102,-1\n", "head the columns source, target"),
        ("read_network", "gene,A,B\ng1,1,-\ng2,0,1\n", "'-' is ambiguous in a matrix"),
        ("read_expression", "g1,1.5,2\ng2,3,4\n", "needs a header"),
        ("read_expression", "gene,a,b\ng1,1,2\ng2,3,low\n", "line 3, column b: 'low'"),
        ("read_expression", "gene,a,b\ng1,1,2\ng2,3\ng3,1,2\n", "line 3: 2 cells"),
    ],
)
def test_ambiguous_files_are_refused(tmp_path, read, text, message):
    with pytest.raises(jn.InputError, match=message):
        getattr(jn.io, read)(saved(tmp_path, text))


def test_compressed_and_filtered(tmp_path):
    path = tmp_path / "network.csv.gz"
    path.write_bytes(gzip.compress(b"tf,confidence,target\nA,A,g1\nB,E,g2\n"))
    assert jn.io.read_network(path, {"Confidence": ["a"]}).names == (("g1",), ("A",))
    with pytest.raises(jn.InputError, match="There are A, E"):
        jn.io.read_network(path, {"confidence": ["C"]})
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(jn.InputError, match="Cannot read"):
        jn.io.read_network(path)


def test_results_read_back_and_names_stay_text(tmp_path, key):
    network = NETWORK.set_axis(["=A1", "B"], axis=1)
    noisy = DATA + np.random.default_rng(0).normal(0, 0.05, DATA.shape)
    jn.io.write_factorization(jn.nca.fit(noisy, network, bootstrap=10, key=key), tmp_path)
    assert (tmp_path / "activity_errors.csv").exists()
    fit = jn.nca.fit(noisy, network)
    jn.io.write_factorization(fit, tmp_path)
    assert not (tmp_path / "activity_errors.csv").exists()
    assert all("\n'=A1," in path.read_text() for path in tmp_path.iterdir())
    np.testing.assert_allclose(jn.io.read_expression(tmp_path / "activities.csv"), fit.activities)
    weights = jn.io.read_network(tmp_path / "weights.csv")
    assert weights.names == (fit.genes, fit.regulators)
    np.testing.assert_allclose(weights.matrix(), fit.weights)


def test_pictures_show_every_edge_and_only_determined_activities():
    network = pd.DataFrame(pattern("100,110,110,001"), columns=["A", "B", "$C"])
    axes = jn.plot.parts(jn.nca.decompose(network)).axes[0]
    assert sum(len(line.get_xdata()) for line in axes.lines) == 6
    assert [label.get_text() for label in axes.get_xticklabels()] == ["A", "$C", "B"]
    fit = jn.nca.fit(mixture(network.to_numpy(), 4).expression, network)
    panels = jn.plot.activities(replace(fit, samples=tuple(SAMPLES))).axes
    assert {axes.get_title() for axes in panels} == {"A", "$C"}
    assert [label.get_text() for label in panels[0].get_xticklabels()] == SAMPLES
    with pytest.raises(jn.InputError, match="no determined activity for B"):
        jn.plot.activities(fit, ["A", "B"])


def test_annotations_of_genes_are_skipped(tmp_path):
    text = 'Gene,Description,s1,s2,Notes\ng1,"kinase, putative",1,2,\ng2,,3,4,low\n'
    table = jn.io.read_expression(saved(tmp_path, text))
    assert table.to_dict("list") == {"s1": [1, 3], "s2": [2, 4]}
