"""How large a table may be."""

from jaxnet.core.errors import require

MAX_BYTES = 2**30
MAX_CELLS = 2**28
MAX_COLUMNS = 200_000


def require_bytes(name: object, size: int, verb: str = "is") -> None:
    require(size <= MAX_BYTES, f"{name} {verb} over the limit of {MAX_BYTES / 2**30:g} GiB.")


def require_shape(name: object, rows: int, columns: int) -> None:
    require(columns <= MAX_COLUMNS, f"{name} is over the limit of {MAX_COLUMNS:,} columns.")
    require(
        rows * columns <= MAX_CELLS,
        f"{name}: {rows:,} rows of {columns:,} columns are over the limit of {MAX_CELLS:,} cells.",
    )
