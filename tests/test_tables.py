"""Layouts, times and experiments in tables of trajectories."""

import io

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.core.names import finder

WIDE = "run,time,A,B\n1,0,1.5,2\n1,1,1.25,\n2,0,3,4\n2,1,5,-6\n"
LONG = (
    "run,time,species,value\n1,0,A,1.5\n1,0,B,2\n1,1,A,1.25\n2,0,A,3\n2,0,B,4\n2,1,A,5\n2,1,B,-6\n"
)
TRANSPOSED = "run,1,1,2,2\ntime,0,1,0,1\nA,1.5,1.25,3,5\nB,2,,4,-6\n"
MATRIX = "run,gene,0,1\n1,A,1.5,1.25\n1,B,2,\n2,A,3,5\n2,B,4,-6\n"
VALUES = [[[1.5, 2], [1.25, np.nan]], [[3, 4], [5, -6]]]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(*texts, **options):
        names = ["table.csv", "more.csv"][: len(texts)]
        for name, text in zip(names, texts, strict=True):
            (tmp_path / name).write_bytes(text.encode())
        return jn.io.read_trajectories(*names, **options)

    return read


def frame(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def assert_is_the_example(data):
    assert (data.names, data.times.tolist()) == (("A", "B"), [0, 1])
    np.testing.assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize("text", [WIDE, LONG, TRANSPOSED, MATRIX])
@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "Yeast,,,,\nExported,today,,,\n,,,,\n" + text.replace("\n", ",,\n"),
        lambda text: '# a "note\n' + text.replace("\n", '\n\n# and, "another\n'),
        lambda text: '"' + text.replace(",", '", "').replace("\n", '"\n"')[:-1],
    ],
)
def test_each_layout_however_it_is_saved(text, save, read):
    assert_is_the_example(read(save(text)))


@pytest.mark.parametrize(
    "text",
    [
        LONG.replace("run,time,species,value", "Mouse ID,Time (h),Gene name,Expression (AU)"),
        LONG.replace("species", "cytokine"),
        LONG.replace("value", "log2 TPM"),
        "value,sd,t,variable,Replicate\n1.5,1,0,A,x\n-6,1,1,B,y\n5,1,1,A,y\n2,1,0,B,x\n4,1,0,B,y\n"
        "3,1,0,A,y\n1.25,1,1,A,x\n",
        "time,gene,value\n0,A,1.5\n1,A,1.25\n0,A,3\n1,A,5\n0,B,2\n1,B,NA\n0,B,4\n1,B,-6\n",
        "sample,rep,time,gene,value\na,1,0,A,1.5\na,1,0,B,2\nb,1,1,A,1.25\nc,2,0,A,3\nc,2,0,B,4\n"
        "d,2,1,A,5\nd,2,1,B,-6\n",
        "Gene,s1,s2,s3,s4\nMouse,m1,,m2,\nDay,0,1,0,1\nA,1.5,1.25,3,5\nB,2,,4,-6\n",
        "A,1.5,1.25,3,5\nB,2,,4,-6\nTime,0,1,0,1\n",
        "gene,0,1,0,1\nA,1.5,1.25,3,5\nB,2,,4,-6\n",
        "ID,description,wt_0h,ko_0h,wt_1h,ko_1h\nA,x,1.5,3,1.25,5\nB,y,2,4,,-6\n",
        '"t0 rep1" "t1 rep1" "t0 rep2" "t1 rep2"\n"A" 1.5 1.25 3 5\n"B" 2 NA 4 -6\n',
        '"time" "A" "B"\n"1" 0 1.5 2\n"2" 1 1.25 NA\n"3" 0 3 4\n"4" 1 5 -6\n',
        '"Time"\t"A"\t"B"\n\n0\t1.5\t2\n1\t1.25\t\n\n0\t3\t4\n1\t5\t-6\n',
        "Sampled at, 0 h, 1 h, 2 h, 3 h\n" + WIDE.replace("time", '"Time\r\n(h)"'),
        WIDE.replace("\n1,", "\nAA,").replace("\n2,", "\nAa,"),
        WIDE.replace("\n1,", "\n,").replace("\n2,", "\n,"),
        'time,A,B,Notes\nmin,nM,nM,\n0,1.5,2,"cloudy,\nsmelly"\n1,1.25,,\n0,3,4,\n1,5,-6,ok\n',
    ],
)
def test_layouts_as_people_write_them(text, read):
    assert_is_the_example(read(text))


@pytest.mark.parametrize(
    "table",
    [
        frame(WIDE),
        frame(WIDE, dtype=str),
        frame(WIDE).convert_dtypes(),
        frame(WIDE).iloc[[1, 3, 2, 0]],
        frame(WIDE).set_axis([5, 7, 5, 7]),
        frame(WIDE, index_col=["run", "time"]),
        frame(WIDE).set_index("time", drop=False),
        frame(WIDE, index_col=["run", "time"]).T,
        frame(WIDE, header=None),
        frame(WIDE)[["A", "B"]].set_axis([0.0, 1.0, 0.0, 1.0]),
        frame(WIDE)[["A", "B"]].set_axis(pd.to_timedelta([0, 1, 0, 1], "h")),
        frame(WIDE).assign(time=pd.to_datetime([0, 1, 7, 8], unit="D", utc=True)),
        frame(LONG).astype({"species": "category"}),
        frame(LONG, index_col=[0, 1, 2]),
        frame(TRANSPOSED, header=None),
        frame(TRANSPOSED, header=None, index_col=0),
        frame(MATRIX, index_col=[0, 1]),
    ],
)
def test_dataframes(table):
    before = table.copy()
    assert_is_the_example(jn.io.read_trajectories(table))
    pd.testing.assert_frame_equal(table, before)


def test_it_says_how_the_table_was_read(read):
    data = read("My mice\nMouse;Time (min);A;Notes\na;0;1,5;\na;5;;ill\nb;0;2;\n")
    assert data.reading == (
        "Read table.csv as a wide table (semicolon-separated text with decimal commas): time from "
        "'Time (min)'; runs from 'Mouse'; skipped 1 title or comment line, the column 'Notes'. "
        "It has 2 runs of 1 to 2 samples and 1 species, with 1 missing value."
    )
    assert jax.jit(lambda data: data)(data).reading == data.reading
    assert "species from 'species' and values from 'value'" in read(LONG).reading
    assert "a new run where time falls back" in read("t,A\n0,1\n1,1\n0,1\n1,1\n").reading


@pytest.mark.parametrize(
    ("heading", "cells", "times"),
    [
        ("time", "0|30 min|2 h", [0, 30, 120]),
        ("Time (h)", "0|30min|2", [0, 0.5, 2]),
        ("Timepoint", "Day 0|day 2|D10", [0, 2, 10]),
        ("time", "T0|T5|T10", [0, 5, 10]),
        ("time", "0:00:00|0:30:00|25:00:00", [0, 0.5, 25]),
        ("Time (min)", "0:00|0:30|2:00", [0, 0.5, 2]),
        ("time", "11:30 AM|12:00 PM|1:00 PM", [11.5, 12, 13]),
        ("date", "2024-02-28|2024-03-01|2024-03-02", [0, 2, 3]),
        ("date", "12/01/2024|13/01/2024|01/02/2024", [0, 1, 20]),
        ("date", "01.02.2024|02.02.2024|01.03.2024", [0, 1, 29]),
        ("date", "5 Jan 2024|6 Jan 2024|9 Jan 2024", [0, 1, 4]),
        (
            "time",
            "2024-03-31T00:00+01:00|2024-03-31T01:30+01:00|2024-03-31T04:00+02:00",
            [0, 1.5, 3],
        ),
        ("date;time", "2024-01-01;23:00|2024-01-02;00:30|2024-01-02;01:00", [0, 1.5, 2]),
    ],
)
def test_times_as_people_write_them(heading, cells, times, read):
    data = read(f"{heading};A\n" + "".join(f"{cell};1\n" for cell in cells.split("|")))
    assert data.times.tolist() == times


@pytest.mark.parametrize(
    ("times", "lengths"),
    [
        ([0, 1, 2, 0, 1], [3, 2]),
        ([0, 2, 4, 6, 0.5, 1, 3, 7], [4, 4]),
        ([0, 1, 2, 3, 1, 2, 3], [4, 3]),
        ([0, 0, 1, 1, 2, 2], [6]),
        ([3, 2, 1, 0], [4]),
    ],
)
def test_a_new_run_starts_where_time_falls_back(times, lengths, read):
    data = read("time,A\n" + "".join(f"{time},1\n" for time in times))
    assert np.isfinite(data.run_times).sum(axis=1).tolist() == lengths


@pytest.mark.parametrize(
    "text",
    [
        "run,time,A,B\n1,1,5,6\n1,0,1,2\n1,0,3,\n",
        "run,time,gene,value\n1,1,A,5\n1,0,A,1\n1,0,A,3\n1,0,B,2\n1,1,B,6\n",
        "gene,0,0,1\nA,1,3,5\nB,2,,6\n",
    ],
)
def test_replicates_stay_as_they_are(text, read):
    data = read(text)
    assert data.times.tolist() == [0, 0, 1]
    np.testing.assert_array_equal(data.values, [[[1, 2], [3, np.nan], [5, 6]]])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("time,population\n0,10\n1,12\n2,15\n", ("population",)),
        ("time,protein,level\n0,1,2\n1,2,3\n", ("protein", "level")),
        ("time,1,2\n0,1,2\n1,2,3\n", ("1", "2")),
        ("run,time,Rep\n1,0,1.5\n1,1,2.5\n1,2,3.5\n", ("Rep",)),
        ("time,gene,value\n0,7157,1\n0,4609,2\n1,7157,3\n1,4609,4\n", ("7157", "4609")),
        ("time,gene,value\n0,NA,1\n0,=A1,2\n0,NF-κB,3\n0,<b>,4\n", ("NA", "=A1", "NF-κB", "<b>")),
    ],
)
def test_species_that_look_like_something_else(text, names, read):
    assert read(text).names == names


@pytest.mark.parametrize(
    "cells",
    ['"1,200";"1,234.5"', "1200,0;1.234,5", "1 200;1\N{NO-BREAK SPACE}234,5", "1'200;1'234.5"],
)
def test_thousands_that_are_plainly_so(cells, read):
    assert read(f"time;A;B\n0;{cells}\n").values.tolist() == [[[1200, 1234.5]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG.replace("1.25", "low"), "table.csv, line 4, column value: 'low' is not a number"),
        (LONG.replace("1,1,A", "1,1,"), "line 4, column species: '' is no name"),
        (TRANSPOSED.replace("1.25", "low"), "table.csv, line 3, column 3: 'low' is not a number"),
        (MATRIX.replace("1.25", "low"), "table.csv, line 2, column 1: 'low' is not a number"),
        ("gene,0,1,2,mean\nA,1,2,3,2\n", "header, column 5: 'mean' is no time"),
        ("gene,0,1\nA,1,2\nA,3,4\n", "line 3, column gene: 'A' is listed twice"),
        ("g1,1.5,2\ng2,3,4\n", "no header with a time column"),
        ("time,gene,low,high\n0,A,1,2\n", "Head the one column of their values 'value'"),
        ("time,diet,gene,value\n0,a,A,1\n0,b,A,2\n", "line 3, column diet: 'b' is all that tells"),
        ("time,gene,value\n0,A,1\n1,A,1\n0,A,1\n1,A,1\n0,B,1\n1,B,1\n", "add a run column"),
        ("time,A\n0,1\n2,1\n3,1\n4,1\n1,1\n5,1\n6,1\n", "line 6: time falls"),
        ("date,A\n01/02/2024,1\n01/03/2024,2\n", "line 2, column date: .* day or its month first"),
        ("date,A\n2024-01-31,1\n2024-02-31,2\n", "line 3, column date: .* is no date"),
        (
            "time,A\n22:00,1\n23:00,1\n00:30,1\n",
            "line 4, column time: '00:30' may be past midnight",
        ),
        ("time,A\n1 h,1\n2 d,1\n5,1\n", "line 4, column time: '5' has no unit"),
        ("time,A\n0,1\nlater,1\n", "line 3, column time: 'later' is no time"),
        ("A,time\n1,0\n#DIV/0!,1\n", "line 3, column A: '#DIV/0!' is not a number"),
        ("time,A\n0,1_2\n", "'1_2' is not a number"),
        ('time,A,note\n0,1,"\n1,2,"\n', "line 2: a quotation mark is not closed"),
        ("time,A,knockout\n0,1,C\n", "line 2, column knockout: 'C' is not among the species"),
        ("time,A,perturbed until\n0,1,5\n", "line 2, column perturbed until: '5' needs"),
        ("run,time,A\nwt,0,1\nWT,1,1\n", "line 3, column run: 'WT' is spelled 'wt' above"),
        (LONG.replace("2,1,A", "2,1,a"), "line 7, column species: 'a' is spelled 'A' above"),
        (WIDE + "Total,2,10.75,0\n", "line 6, column run: 'Total' sums up the table"),
        ("gene,start,1,2,3\nA,1,2,3,4\n", "header, column 2: 'start' is no time"),
        ("gene,0h_a,1h_b,2h_c\nA,1,2,3\n", "differ in more than their times"),
        ("run,1,1,1\ntime,0,x,2\nA,1,2,3\n", "line 2, column 3: 'x' is no time"),
        ('"Time\n(min)",A\n0,x\n', "line 3, column A"),
        ("time,gene,value,u (input)\n0,A,1,0\n0,B,1,1\n", "differs within one run and time"),
        ("time,A,u (input)\n0,1,\n", "table.csv: u is an input or clamped, but has no value"),
    ],
)
def test_what_is_ambiguous_is_refused_by_place(text, message, read):
    with pytest.raises(jn.InputError, match=message):
        read(text)


@pytest.mark.parametrize("fault", ["9,x", "9,inf", "9"])
def test_a_fault_far_down_keeps_its_line(fault, read):
    rows = "".join(f"{i},1\n\n# note\n" for i in range(300))
    with pytest.raises(jn.InputError, match=r"line 902[,:]"):
        read(f"time,A\n{rows}{fault}\n")


@pytest.mark.parametrize(
    "text",
    [
        "rep,knockout,time,A,B\n1,,0,1,1\n1,,1,1,1\n1,A,0,1,1\n1,A,1,1,1\n1,a;B,0,1,1\n1,a;B,1,1,1\n",
        "KO,time,A,B\nWT,0,1,1\nΔA,0,1,1\nA + B,0,1,1\nWT,1,1,1\nΔA,1,1,1\nA + B,1,1,1\n",
        "run,knockout,time,A,B\n1,none,0,1,1\n,,1,1,1\n2,A,0,,1\n,,1,,1\n3,A B,0,1,1\n,,1,1,1\n",
        "rep,knockout,time,A,B\n1,,0,1,1\n1,,1,1,1\n1,A,0,1,1\n1,,1,1,1\n1,A/B,0,1,1\n1,,1,1,1\n",
        "knockout,time,A,B\ncontrol,0,1,1\n,1,1,1\nA KO,0,1,1\n,1,1,1\nA|B,0,1,1\n,1,1,1\n",
        "knockout,gene,0,1\n,A,1,1\n,B,1,1\nA,A,1,1\nA,B,1,1\nA;B,A,1,1\nA;B,B,1,1\n",
    ],
)
def test_knockouts(text, read):
    data = read(text)
    assert data.clamped.tolist() == [[False, False], [True, False], [True, True]]
    assert data.values.tolist() == [[[1, 1]] * 2, [[0, 1]] * 2, [[0, 0]] * 2]
    assert "2 knock-out runs" in data.reading


def test_inputs_and_a_perturbation_by_keyword(read):
    wide = "time,A,treatment\n0,1,0\n1,2,5\n"
    for text in wide, "time,gene,value,treatment\n0,A,1,0\n1,A,2,5\n":
        data = read(text, inputs=["Treatment"], perturbed=(0, 0.5))
        assert (data.inputs, data.values.tolist()) == (("treatment",), [[[1, 0], [2, 5]]])
        assert data.perturbed.tolist() == [[0, 0.5]]
    with pytest.raises(jn.InputError, match="IPTG is not among the species"):
        read(WIDE, inputs=["IPTG"])


def test_files_in_different_units_are_joined(read):
    data = read("Time (min),A\n0,1\n30,2\n", "Time (h),A,clamped\n0,1,A\n0.5,1,A\n")
    assert (data.times.tolist(), data.clamped.tolist()) == ([0, 30], [[False], [True]])
    assert "converted to minutes" in data.reading


@pytest.mark.parametrize("name", ["data.csv", "data.tsv.gz", "data.parquet"])
def test_an_experiment_comes_back_exactly(name, tmp_path):
    names = ("=A1", "'+x", "a, b", "time", "Day", "gene", "value", "ko", "u (input)", "IPTG")
    random = np.random.default_rng(0)
    data = jn.Trajectories(
        [np.arange(3.0), np.arange(4.0) / 3, np.arange(3.0)],
        [random.normal(size=(samples, len(names))) for samples in (3, 4, 3)],
        names,
        inputs=["IPTG"],
        clamped={"=A1": [0, 1], "a, b": [1]},
        knocked_out={"'+x": [1]},
        perturbed=[(0, 1.5), (np.nan, np.nan), (1, np.inf)],
    )
    jn.io.write_trajectories(data, tmp_path / name)
    again = jn.io.read_trajectories(tmp_path / name)
    assert (again.names, again.inputs) == (names, ("IPTG",))
    for field in "times", "values", "clamped", "perturbed":
        np.testing.assert_array_equal(getattr(again, field), getattr(data, field))
    with pytest.raises(jn.InputError, match="says itself when"):
        jn.io.read_trajectories(tmp_path / name, perturbed=(0, 1))


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_a_large_shuffled_table(layout, tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 200, 3))
    rows = pd.MultiIndex.from_product([range(300), range(200)], names=["run", "time"])
    table = pd.DataFrame(values.reshape(-1, 3), rows, ["A", "B", "C"]).reset_index()
    table = table.melt(["run", "time"]) if layout == "long" else table
    table = table.sample(frac=1, random_state=random)
    table.to_csv(tmp_path / "large.csv", index=False)
    data = jn.io.read_trajectories(tmp_path / "large.csv")
    species = ["ABC".index(name) for name in data.names]
    np.testing.assert_array_equal(data.values, values[table["run"].unique()][..., species])


def test_the_transposed_mice(public_data):
    path = public_data / "glv_stein2013/raw_data.csv"
    data = jn.io.read_trajectories(path, inputs=["Clindamycin signal"])
    assert np.isfinite(data.times).sum(axis=1).tolist() == [11, 4, 10, 11, 4, 11, 11, 4, 11]
    assert (len(data.names), data.times[1, :4].tolist()) == (12, [0, 2, 6, 13])
    assert data.values[1, 0, data.names.index("Barnesiella")] == 1.7504
    assert data.values[:, 0, -1].tolist() == [1, 0, 1] * 3
    with pytest.raises(jn.InputError, match="nearly every 'Population' has a single time"):
        jn.io.read_trajectories(pd.read_csv(path, index_col=0))


def test_lynx_and_hare(public_data):
    data = jn.io.read_trajectories(public_data / "lynx_hare/hudson-bay-lynx-hare.csv")
    assert (data.names, data.times.tolist()) == (("Lynx", "Hare"), list(range(1900, 1921)))
    assert data.values[0, 1].tolist() == [6.1, 47.2]


def test_blanks_where_the_level_was_set_are_not_missing(read):
    data = read("KO,time,I (input),A,B\nWT,0,1,1,\nWT,1,,2,3\nA,0,0,,1\nA,1,,,2\n")
    assert data.reading.endswith("1 input, 1 knock-out run, 1 missing value.")
    assert np.isnan(data.levels).sum() == 1


def test_a_species_may_be_named_without_its_unit(read):
    text = "KO,time,IPTG (mM),ERK [ng/mL]\nWT,0,1,1\nWT,1,1,2\nERK,0,1,\nERK,1,1,\n"
    data = read(text, inputs=["IPTG"])
    assert data.inputs == ("IPTG (mM)",)
    assert data.clamped.tolist() == [[False, False], [False, True]]
    place = finder(["A", "B (µM)", "C (µM)", "C (nM)", "atp[m]"])
    wanted = "A (nM)", "b", "B (nM)", "C", "C (nM)", "atp"
    assert list(map(place, wanted)) == [0, 1, -1, -1, 3, -1]


def test_an_unfamiliar_column_of_words_gets_a_hint(read):
    text = "Diet,time,A\nlean,0,1\nlean,1,2\nrich,0,3\nrich,1,4\n"
    with pytest.raises(jn.InputError, match="Words fill 'Diet': head such a column 'condition'"):
        read(text)
    assert read(text.replace("Diet", "Flask")).values.shape == (2, 2, 1)
