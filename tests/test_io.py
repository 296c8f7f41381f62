import numpy as np
import pytest

import jaxnet as jn
from jaxnet.io.files import atomically

CLEAN = "run,time,A,B\n1,0,1.5,2\n1,1,1.25,\n2,0,3,4\n2,1,5,-6\n"
VALUES = [[[1.5, 2], [1.25, np.nan]], [[3, 4], [5, -6]]]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("run,time", '"Experiment","Time (min)"'),
        "Time course, yeast\nDay,3\n,,,\n# a comment\n" + CLEAN.replace("\n2,0", "\n\n,,,\n2,0"),
        "# " + CLEAN,
        "run,time,A,B\n1,1,1.25,n/a\n2,1,5,-6\n2,0,3,4\n1,0,1.5,2\n",
        "run,time,A,B\nwt,0,1.5,2\n,1,1.25,\nko,0,3,4\n,1,5,-6\n",
        "run,time,A,B\n1.1,0,1.5,2\n1.1,1,1.25,\n1.10,0,3,4\n1.10,1,5,-6\n",
        "sample,trial,time,A,B\na,1,0,1.5,2\nb,2,0,3,4\nc,1,1,1.25,\nd,2,1,5,-6\n",
        "A,t,B\n1.5,0,2\n1.25,1,\nA,t,B\n3,0,4\n5,1,-6",
        ",time,A,B\n0,0,1.5,2\n1,1,1.25,\n2,0,3,4\n3,1,5,-6\n",
    ],
)
def test_a_table_as_people_save_it(text, saved):
    data = jn.io.read_trajectories(saved(text))
    assert (data.names, data.times.tolist()) == (("A", "B"), [0, 1])
    np.testing.assert_array_equal(data.values, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"PK\x03\x04\xff\xfe", "not UTF-8"),
        ("A,B\n1,2\n", "no header with a time column"),
        ("time,A\n", "no rows"),
        ("run,time\n1,0\n", "no species"),
        ("run,time,A\n1,0,1\n#2,0,3\n", "line 3: is that a comment or a name"),
        ("time,A\n0,1\ntime,A,B\n0,1,2\n", "different headers on lines 1 and 3"),
        ("time,Rep,Cap\n0,1.5,1\n1,2.5,1\n2,3.5,1\n", "If it is a species"),
        ("Year,Month,A\n1,1,1\n", "several time columns: Year, Month"),
        ("time,A,A\n0,1,2\n", "two columns called A"),
        ("time,,A\n0,1,2\n", "column 2 has values but no heading"),
        ("time,A\n0,1\n\n1,high\n", "line 4, column A: 'high' is not a number"),
        ("time,A\n0,1\n1,inf\n", "line 3, column A: 'inf' is infinite"),
        ("time,A\n0,1\n,2\n", "line 3, column time"),
        ("time,A,B\n0,1,2\n1,2\n", "line 3: 2 cells, but 3 columns"),
        ("time,A\n0,1,5\n", "line 2: 3 cells, but 2 columns"),
        ('time,A\n0,"1\n1,2\n', "line 2: a quotation mark"),
        ("time;A\n0;1,234\n1;2,345\n", "ambiguous comma"),
        ("time;A\n0;1,5\n1;2.345\n", "has a point"),
        ("time;A;B\n0;1,5;1.200\n1;2,5;950\n", "has a point"),
        ("time,A\n0,1\n1,1\n2,1\n1,1\n", "line 5: time falls.*add a run column"),
    ],
)
def test_an_unreadable_table_names_the_cause(content, message, saved):
    with pytest.raises(jn.InputError, match=message):
        jn.io.read_trajectories(saved(content))


def test_files_are_joined_by_name_and_padded(saved):
    more = saved("time,B,A\n2,7,8\n1,5,6\n0,3,4\n", "more.csv")
    data = jn.io.read_trajectories(saved(CLEAN), more)
    np.testing.assert_array_equal(data.times, [[0, 1, np.nan], [0, 1, np.nan], [0, 1, 2]])
    assert data.values[2].tolist() == [[4, 3], [6, 5], [8, 7]]
    with pytest.raises(jn.InputError, match="differ in their species: B"):
        jn.io.read_trajectories(more, saved("time,A\n0,1\n"))


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_awkward_names_stay_text_and_come_back(suffix, tmp_path, key):
    names = ("=cmd()", "'+x", "#1", 'a,"b"', "NA", "007", "T", "Rep")
    values = np.random.default_rng(0).uniform(size=(2, 4, 8))
    data, path = jn.Trajectories(np.arange(4), values, names), tmp_path / f"table{suffix}"
    jn.io.write_trajectories(data, path)
    assert "'=cmd()" in path.read_text()
    again = jn.io.read_trajectories(path)
    assert again.names == names
    np.testing.assert_allclose(again.values, values, rtol=1e-12)

    fit = jn.reconstruct(data, jn.Correlation(screen=False, cutoff=0.9), key=key)
    jn.io.write_links(fit, path)
    ranking = jn.io.read_links(path)
    order = np.ix_(*[[ranking.species.index(name) for name in names]] * 2)
    np.testing.assert_allclose(ranking.scores[order], fit.scores)
    np.testing.assert_array_equal(ranking.links[order], fit.links)
    jn.io.write_truth(fit.links, names, path)
    np.testing.assert_array_equal(jn.io.read_truth(path, names), fit.links)


@pytest.mark.parametrize(
    "text",
    [
        "source,target\nA,B\n",
        "Target\tRegulator\tsign\nb\ta\t-\n",
        "Target gene,Regulators\nB,A\n",
        "A\tB\t1\nB\tA\t0\n",
        "Known links\n\nA B\n",
        "from;to;link\nA;B;yes\nB;B;FALSE\n",
    ],
)
def test_truth_as_people_save_it(text, saved):
    assert jn.io.read_truth(saved(text), ["A", "B"]).tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,C\n", "'C' is not among the species"),
        ("A,B,1\nA,B,0\n", "both as a link and as none"),
        ("A,B,0\n", "lists no links"),
        ("source,target,gold\nA,B,1\nB,A,0\n", "does the column 'gold'"),
        ("source,target,exists\nA,B,True\nB,A,False\n", "does the column 'exists'"),
        ("target,driver\nB,A\n", "both source and target"),
        ("X,Y\n", "no header"),
    ],
)
def test_unusable_truth(text, message, saved):
    with pytest.raises(jn.InputError, match=message):
        jn.io.read_truth(saved(text), ["A", "B"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(saved):
    path = saved("old")

    def write():
        with atomically(path) as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    with pytest.raises(jn.InputError, match="No space left"):
        write()
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("data", "shape", "truth", "links"),
    [
        ("irma/switch_on.csv", (1, 16, 5), "irma/network.tsv", 8),
        ("sos/sos.csv", (4, 50, 8), "sos/network.tsv", 8),
        (
            "dream4/insilico_size100_1_timeseries.tsv",
            (10, 21, 100),
            "dream4/DREAM4_GoldStandard_InSilico_Size100_1.tsv",
            176,
        ),
    ],
)
def test_public_files_as_they_are(data, shape, truth, links, public_data):
    data = jn.io.read_trajectories(public_data / data)
    assert data.values.shape == shape
    assert jn.io.read_truth(public_data / truth, data.names).sum() == links
