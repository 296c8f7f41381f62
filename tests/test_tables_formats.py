"""Workbooks, Parquet, and the limits on size."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

import jaxnet as jn
from jaxnet.io.tables import escaped, limits, write_table

ROWS = [["run", "time", "A"], [1, 0, 0.1 + 0.2], [1, 1, None], [2, 0, 1e-30], [2, 1, 4]]


@pytest.fixture
def book(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.fixture(params=["xlsx", "parquet", "frame"])
def stored(request, book, tmp_path):
    def store(header, *rows):
        frame = pd.DataFrame(rows, columns=header)
        if request.param == "xlsx":
            return book(Data=[["A title"], [], header, *rows])
        frame.to_parquet(tmp_path / "table.parquet")
        return tmp_path / "table.parquet" if request.param == "parquet" else frame

    return store


def test_every_reader_takes_every_format(stored):
    data = jn.io.read_trajectories(stored(*ROWS))
    np.testing.assert_allclose(data.values[..., 0], [[0.3, np.nan], [1e-30, 4]], rtol=1e-15)
    expression = jn.io.read_expression(stored(["gene", "a", "b"], ["007", 1, 2.5], ["g", 3, 4]))
    assert expression.to_dict("index") == {"007": {"a": 1, "b": 2.5}, "g": {"a": 3, "b": 4}}
    edges = ["source", "target", "score"], ["A", 7, 0.5], ["B", 8, 0.25]
    assert jn.io.read_network(stored(*edges)).names == (("7", "8"), ("A", "B"))
    assert jn.io.read_truth(stored(*edges), ["A", "B", "7", "8"])[2:, :2].tolist() == [
        [1, 0],
        [0, 1],
    ]
    assert jn.io.read_links(stored(*edges)).scores[2, 0] == 0.5
    matrix = jn.io.read_network(stored(["gene", "A", "B"], ["g", True, 0], ["h", False, -1]))
    np.testing.assert_array_equal(matrix.matrix(), [[1, 0], [0, -1]])


def test_an_error_names_the_row_as_its_format_counts(stored):
    place = r"(xlsx#Data, row 5|(parquet|DataFrame), row 1 \(counting from 0\))"
    with pytest.raises(jn.InputError, match=f"{place}, column A: 'high' is not a number"):
        jn.io.read_trajectories(stored(["time", "A"], [0, "1"], [1, "high"]))


def test_sheets_are_named_or_asked_for(book):
    path = book(Notes=[["Grown at 30 C"]], Data=[[None, None, *row] for row in ROWS])
    assert "skipped the sheet 'Notes'" in jn.io.read_trajectories(path).reading
    path = book(Raw=ROWS, Scaled=ROWS[:3])
    with pytest.raises(jn.InputError, match=r"several sheets: Raw, Scaled.*book\.xlsx#Raw"):
        jn.io.read_trajectories(path)
    assert len(jn.io.read_trajectories(f"{path}#Raw", f"{path}#Scaled").values) == 3
    with pytest.raises(jn.InputError, match=r"no sheet 'Other', only .*Raw"):
        jn.io.read_trajectories(f"{path}#Other")


@pytest.mark.parametrize(
    "times",
    [
        [datetime.time(0), datetime.time(1, 30)],
        [datetime.timedelta(0), datetime.timedelta(minutes=90)],
        [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 1, 30)],
    ],
)
def test_typed_times(times, stored):
    data = jn.io.read_trajectories(stored(["time", "A"], *([time, 1] for time in times)))
    np.testing.assert_allclose(data.times, [0, 1.5])


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(name, tmp_path):
    (tmp_path / name).write_text("time,A\n0,1\n")
    with pytest.raises(jn.InputError, match=f"Cannot read .*{name}"):
        jn.io.read_trajectories(tmp_path / name)


def test_what_is_written_is_what_its_name_says(tmp_path):
    columns = [escaped(["=A1", "007"]), np.array([1.5, np.nan])]
    write_table(tmp_path / "table.parquet", ["name", "-x"], columns)
    frame = pd.read_parquet(tmp_path / "table.parquet")
    assert (list(frame), list(frame["name"])) == (["name", "-x"], ["=A1", "007"])
    with pytest.raises(jn.InputError, match="workbooks are only read"):
        write_table(tmp_path / "table.xlsx", ["name", "-x"], columns)
    assert not (tmp_path / "table.xlsx").exists()


def test_what_unpacks_to_too_much_is_refused(book, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 20_000)
    table = pd.DataFrame({"time": 0, "A": 1, "note": ["x" * 30_000] * 2})
    table.to_parquet(tmp_path / "table.parquet", compression="gzip", write_statistics=False)
    pd.DataFrame({"note": ["x" * 300] * 100}).to_parquet(tmp_path / "repeats.parquet")
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(table.to_csv().encode()))
    book(Data=[list(table), *table.to_numpy().tolist()])
    for name in "table.parquet", "repeats.parquet", "table.csv.gz", "book.xlsx":
        with pytest.raises(jn.InputError, match="unpacks to over the limit"):
            jn.io.read_trajectories(tmp_path / name)


def test_a_small_file_that_spans_too_many_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD100000"] = 1
    book.save(tmp_path / "book.xlsx")
    (tmp_path / "blank.csv").write_text("time," + "A," * 999 + "\n" * 10**6)
    (tmp_path / "wide.csv").write_text("time" + ",A" * 10**6)
    sparse = pd.DataFrame({"time": range(20_000), "gene": [f"g{i}" for i in range(20_000)]})
    for source in *tmp_path.iterdir(), sparse.assign(run=1, value=1):
        with pytest.raises(jn.InputError, match="over the limit of"):
            jn.io.read_trajectories(source)


def test_nested_parquet_is_refused(tmp_path):
    pd.DataFrame({"time": [0], "A": [[1, 2]]}).to_parquet(tmp_path / "table.parquet")
    with pytest.raises(jn.InputError, match="column A: its cells are lists"):
        jn.io.read_trajectories(tmp_path / "table.parquet")


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_from_other_writers(encoding, tmp_path):
    table = pd.DataFrame({"time": [0, 0], "gene": ["A", "B"], "value": [1, 2]})
    table["run"] = pd.Categorical([3, 3])
    path = tmp_path / "table.parquet"
    table.to_parquet(path, use_dictionary=False, column_encoding={"gene": encoding})
    assert jn.io.read_trajectories(path).names == ("A", "B")
