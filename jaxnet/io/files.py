"""Write a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxnet.core.errors import InputError, require

PathLike = str | os.PathLike[str]


def require_writable(path: PathLike) -> None:
    """Refuse a path that cannot be written, before long work rather than after it."""
    path = Path(path)
    require(not path.is_dir(), f"Cannot write {path}: it is a folder.")
    require(
        path.suffix.lower() not in (".xlsx", ".xlsm", ".xls", ".ods"),
        f"Cannot write {path}: workbooks are only read. Name it .csv, which spreadsheets open.",
    )
    require(path.parent.is_dir(), f"Cannot write {path}: there is no folder {path.parent}.")
    require(os.access(path.parent, os.W_OK), f"Cannot write {path}: its folder is read-only.")


@contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, which replaces it if the block succeeds."""
    require_writable(path)
    # Replacing a link, a pipe or a device would destroy it, so write to what it stands for.
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        # Otherwise a power cut can leave the new name on an empty file.
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
