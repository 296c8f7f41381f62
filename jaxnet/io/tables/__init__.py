"""Tables as people and spreadsheets save them: delimited text, xlsx, Parquet and DataFrames."""

from jaxnet.io.tables.cells import escaped, is_number
from jaxnet.io.tables.reading import read_grid, read_table
from jaxnet.io.tables.sources import Source
from jaxnet.io.tables.table import Table
from jaxnet.io.tables.writing import write_table

__all__ = ["Source", "Table", "escaped", "is_number", "read_grid", "read_table", "write_table"]
