"""Open whatever holds a table."""

import codecs
import gzip
import mmap
import os
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet as pq

from jaxnet.core.errors import InputError, require
from jaxnet.io.files import PathLike
from jaxnet.io.tables.frames import frame_sheet
from jaxnet.io.tables.limits import MAX_BYTES, require_bytes, require_shape
from jaxnet.io.tables.sheet import Sheet, Text
from jaxnet.io.tables.workbooks import worksheets

Source = PathLike | pd.DataFrame

_MAPPED_FROM = 2**22  # bytes, from which a copy of the file costs noticeable time
_WORKBOOK = re.compile(r"(.*\.xls[xm])(?:#(.+))?", re.IGNORECASE)


def open_sheets(source: Source) -> tuple[str, dict[str, Sheet]]:
    """What to call the source, and its sheets by name. `book.xlsx#Name` picks one."""
    if isinstance(source, pd.DataFrame):
        return "The DataFrame", {"": frame_sheet(source, "The DataFrame", "a DataFrame")}
    require(
        isinstance(source, str | os.PathLike),
        f"A table must be a path or a DataFrame, not {type(source).__name__}.",
    )
    workbook = _WORKBOOK.fullmatch(os.fspath(source))
    path = Path(workbook[1] if workbook else source)
    try:
        require_bytes(path, path.stat().st_size)
        if workbook:
            return str(source), worksheets(path, workbook[2])
        if path.suffix.lower() in (".parquet", ".pq"):
            return str(path), {"": frame_sheet(_read_parquet(path), str(path), "Parquet")}
        return str(path), {"": Sheet(str(path), _read_text(path))}
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        reason = str(getattr(error, "strerror", None) or error)
        raise InputError(f"Cannot read {path}: {reason.rstrip('.')}.") from None


def _read_text(path: Path) -> Text:
    packed = path.suffix.lower() == ".gz"
    with gzip.open(path) if packed else path.open("rb") as file:
        if packed or path.stat().st_size < _MAPPED_FROM:
            data = file.read(MAX_BYTES + 1)
        else:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    require_bytes(path, len(data), "unpacks to")
    data = data[3:] if data[:3] == codecs.BOM_UTF8 else data
    require(re.search(rb"\S", data), f"{path} is empty.")
    try:
        is_ascii = np.frombuffer(data, np.uint8).max() < 128
        is_text = data.find(b"\0") < 0 and (is_ascii or str(data, "utf-8"))
    except UnicodeDecodeError:
        is_text = False
    require(is_text, f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.")
    return data


def _read_parquet(path: Path) -> pd.DataFrame:
    metadata = pq.read_metadata(path)
    require_shape(path, metadata.num_rows, metadata.num_columns)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    require_bytes(path, sum(group.total_byte_size for group in groups), "unpacks to")
    schema = metadata.schema.to_arrow_schema()
    for field in schema:
        require(
            not (pa.types.is_nested(field.type) or pa.types.is_fixed_size_binary(field.type)),
            f"{path}, column {field.name}: its cells are lists or records, not single values.",
        )
    # Sizes in the metadata count a repeated text once, so it is measured before it is spelled out.
    chunks = [group.column(i) for group in groups for i in range(metadata.num_columns)]
    deltas = {chunk.path_in_schema for chunk in chunks if "DELTA" in "".join(chunk.encodings)}
    with pq.ParquetFile(path, read_dictionary=set(schema.names) - deltas) as file:
        batches, size = [], 0
        for batch in file.iter_batches(2**14):
            size += sum(map(_spelled_out, batch.columns))
            require_bytes(path, size, "unpacks to")
            batches.append(batch)
        return pa.Table.from_batches(batches, file.schema_arrow).to_pandas()


def _spelled_out(piece: pa.Array) -> int:
    """Its bytes, with each text as often as it occurs."""
    if not isinstance(piece, pa.DictionaryArray):
        return piece.nbytes
    lengths = pyarrow.compute.call_function("binary_length", [piece.dictionary])
    return int(lengths.take(piece.indices.drop_null()).to_numpy().sum())
