"""Which files there are, and what format each is in."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

import pandas as pd

from unstuck.errors import UnstuckError
from unstuck.logs import atif, autoresearch, claude_code, codex
from unstuck.logs.delimited import read_delimited
from unstuck.logs.json_lines import document, records, sheet_of
from unstuck.logs.options import LogOptions
from unstuck.logs.result import listed
from unstuck.logs.sheet import Sheet

Format = Literal["table", "journal", "claude-code", "codex", "atif", "our-atif"]
LINES = (".jsonl", ".ndjson")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".json", *LINES, *PARQUET)
MAX_BYTES = 2**30


def find_logs(paths: Sequence[Path | str], notes: list[str]) -> dict[Path, Format]:
    """A file that is reached twice is read once."""
    found: dict[Path, Format] = {}
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise UnstuckError(f"There is no file or folder {path}.")
        found |= _in_folder(path, notes) if path.is_dir() else {path: _format(path)}
    if not found:
        raise UnstuckError("Give at least one log file or folder.")
    return {path: found[path] for path in {path.resolve(): path for path in found}.values()}


def load_sheet(path: Path, options: LogOptions) -> Sheet:
    suffix = path.suffix.lower()
    notes: list[str] = []
    if suffix in PARQUET:
        return _parquet(path)
    if suffix in LINES:
        return sheet_of(path, dict(records(path, notes)), notes)
    if suffix != ".json":
        return read_delimited(path, options)
    rows = document(path)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise UnstuckError(f"{path} is neither an ATIF trajectory nor a list of rows.")
    return sheet_of(path, dict(enumerate(rows, 1)), notes)


def _parquet(path: Path) -> Sheet:
    try:
        cells = pd.read_parquet(path)
    except ValueError as error:
        raise UnstuckError(f"{path} is not Parquet: {' '.join(str(error).split())}") from None
    cells = cells.reset_index(drop=not any(cells.index.names)).rename(columns=str)
    return Sheet(path, cells.set_axis(cells.index + 1))


def _in_folder(folder: Path, notes: list[str]) -> dict[Path, Format]:
    formats = {path: _format(path) for path in sorted(_walk(folder))}
    tables = [path for path, format in formats.items() if format == "table"]
    # Tools keep settings and indexes beside their logs.
    if len(tables) == len(formats):
        tables = [path for path in tables if path.suffix.lower() == ".json"]
    if len(tables) == len(formats):
        raise UnstuckError(f"{folder} holds no logs: no CSV, TSV, JSON Lines, Parquet or ATIF.")
    if tables:
        notes.append(f"Not read as runs: {listed((t.relative_to(folder) for t in tables), 3)}.")
    return {path: format for path, format in formats.items() if path not in tables}


def _walk(folder: Path) -> Iterator[Path]:
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__", "node_modules"))]
        for name in files:
            if name.lower().endswith(SUFFIXES) and not name.startswith((".", "~$")):
                yield Path(root, name)


def _format(path: Path) -> Format:
    if path.stat().st_size > MAX_BYTES:
        raise UnstuckError(f"{path} is past the limit of {MAX_BYTES // 2**30} GB a log. Split it.")
    if path.suffix.lower() == ".json" and atif.is_trajectory(content := document(path)):
        return "our-atif" if atif.is_ours(content) else "atif"
    if path.suffix.lower() in LINES:
        for _, line in islice(records(path, []), 20):
            if claude_code.is_session(line):
                return "claude-code"
            if codex.is_rollout(line):
                return "codex"
            if autoresearch.is_journal(line):
                return "journal"
    return "table"
