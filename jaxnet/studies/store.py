"""A study's folder: a manifest, and chunks of trials. docs/studies.md describes the format."""

import json
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxnet.core.errors import InputError, require, shortlist
from jaxnet.io.files import atomically

FORMAT, VERSION = "jaxnet study", 1
MANIFEST, CHUNKS, RESULTS, SUMMARY = "manifest.json", "chunks", "results.csv", "summary.csv"

_CHUNK_SECONDS = 2.0
_KEYS = pa.schema({"cell": pa.uint32(), "repeat": pa.uint32(), "status": pa.string()})


class Store:
    """Takes trials as they finish. Without a folder, it only holds them."""

    def __init__(self, folder: Path | None, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest = folder, manifest
        self.chunks = [] if folder is None else [read_chunks(folder, set_aside=True)]
        self._unsaved: list[pa.Table] = []
        self._saved_manifest = ""
        self._due = 0.0

    def add(self, columns: Mapping[str, np.ndarray], environment: dict[str, str]) -> None:
        self._unsaved.append(pa.table(dict(columns)))
        if environment not in self.manifest["environments"]:
            self.manifest["environments"].append(environment)

    def save_if_due(self) -> None:
        """However many workers there are, a chunk every few seconds."""
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        chunk, self._unsaved = joined(self._unsaved), []
        if self.folder is not None:
            # The manifest waits for the first chunk, so that a false start claims no folder.
            if (text := json.dumps(self.manifest, indent=1)) != self._saved_manifest:
                with atomically(self.folder / MANIFEST) as draft:
                    draft.write_text(text + "\n", encoding="utf-8")
                self._saved_manifest = text
            (self.folder / CHUNKS).mkdir(exist_ok=True)
            with atomically(self.folder / CHUNKS / f"{uuid.uuid4().hex}.parquet") as draft:
                pq.write_table(chunk, draft, write_page_checksum=True)
        self.chunks.append(chunk)
        self._due = time.monotonic() + _CHUNK_SECONDS


@contextmanager
def opened(
    folder: Path | None, study: dict[str, Any], cells: list[Any], announce: Callable[[str], None]
) -> Iterator[Store]:
    """The store of this study, for one process at a time."""
    new = {"format": FORMAT, "version": VERSION, "study": study, "cells": cells, "environments": []}
    new = json.loads(json.dumps(new))
    if folder is None:
        yield Store(None, new)
        return
    _own_manifest(folder, new)  # a refusal neither waits nor leaves a trace
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            announce(f"Another process is working in {folder}. Waiting for it to stop.")
            lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from None
    try:
        manifest = _own_manifest(folder, new)
        for draft in folder.glob(f"{CHUNKS}/.*.parquet"):
            draft.unlink()
        yield Store(folder, manifest)
    finally:
        lock.release()


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    require(path.is_file(), f"{folder} holds no study: it has no {MANIFEST}.")
    try:
        manifest = json.loads(path.read_bytes())
        known = manifest["format"] == FORMAT
        newer = known and manifest["version"] > VERSION
        whole = newer or (known and manifest["study"] and "method" in manifest["cells"][0])
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is no study's manifest, or is damaged ({error}).") from None
    require(whole, f"{path} is no study's manifest.")
    require(not newer, f"{path} has format version {manifest['version']}, from a newer jaxnet.")
    return manifest


def read_chunks(folder: Path, set_aside: bool = False) -> pa.Table:
    chunks = []
    for path in sorted(folder.glob(f"{CHUNKS}/[!.]*.parquet")):
        content = pa.BufferReader(path.read_bytes())  # a disk that fails to read is no damage
        try:
            chunks.append(pq.ParquetFile(content, page_checksum_verification=True).read())
        except (OSError, pa.ArrowException):
            fate = "run again" if set_aside else "left out"
            warnings.warn(f"{path} is damaged, so its trials are {fate}.", stacklevel=2)
            if set_aside:
                path.rename(path.with_suffix(".damaged"))
    return joined(chunks)


def joined(chunks: list[pa.Table]) -> pa.Table:
    """A column that only some chunks have is empty in the others."""
    return pa.concat_tables(
        [_KEYS.empty_table(), *chunks], promote_options="default"
    ).combine_chunks()


def _own_manifest(folder: Path, new: dict[str, Any]) -> dict[str, Any]:
    """The folder's manifest if it is this study's, and the new one if it has none."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file, and must be a folder.")
    # Looked for first, since another process may be writing the manifest and then these.
    taken = [name for name in (CHUNKS, RESULTS, SUMMARY) if (folder / name).exists()]
    if not (folder / MANIFEST).exists():
        require(
            not taken, f"{folder} has {shortlist(taken)} but no {MANIFEST}. Use another folder."
        )
        return new
    stored = read_manifest(folder)
    changes = list(_changes(stored["study"], new["study"]))
    if not changes and stored["cells"] != new["cells"]:
        changes = ["its cells are in another order, or have another window"]
    require(
        not changes,
        f"{folder} holds a different study: {'; '.join(changes[:4])}. Use another folder.",
    )
    return stored


def _changes(there: Any, here: Any, name: str = "") -> Iterator[str]:
    if there == here:
        return
    if all(isinstance(one, list) and one and isinstance(one[0], dict) for one in (there, here)):
        there, here = dict(enumerate(there)), dict(enumerate(here))
    if isinstance(there, dict) and isinstance(here, dict):
        if there.keys() == here.keys():
            for part in here:
                yield from _changes(there[part], here[part], f"{name}.{part}".lstrip("."))
            return
        there, here = list(there), list(here)
    short = max(len(str(there)), len(str(here))) <= 60
    yield f"{name} is {there} there, and {here} here" if short else f"{name} differs"
