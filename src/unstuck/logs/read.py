"""Files and folders of any format, as one tidy table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstuck.errors import UnstuckError
from unstuck.logs import atif, autoresearch, claude_code, codex, sessions
from unstuck.logs.files import Format, find_logs, load_sheet
from unstuck.logs.options import LogOptions
from unstuck.logs.result import RUN_KEY, Logs, listed
from unstuck.logs.tables import read_table

TRANSCRIPTS = {
    "claude-code": claude_code.read_sessions,
    "codex": codex.read_rollouts,
    "atif": atif.read_trajectories,
}


def read_logs(paths: Sequence[Path | str], options: LogOptions | None = None) -> Logs:
    """Anything unclear is an `UnstuckError` that names the option which settles it."""
    options = options or LogOptions()
    notes: list[str] = []
    try:
        parts = _read_all(find_logs(paths, notes), options)
    except OSError as error:
        raise UnstuckError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if not options.task_name:
        _refuse_mixed_scores(parts)
    table = _joined(parts, notes)
    for column, name in ("system", options.system_name), ("task", options.task_name):
        if name:
            table = _under_one_name(table, column, name)
    notes += [note for part in parts.values() for note in part.notes]
    names = {part.score_name for part in parts.values()}
    return Logs(table, list(dict.fromkeys(notes)), names.pop() if len(names) == 1 else "score")


def _read_all(formats: dict[Path, Format], options: LogOptions) -> dict[str, Logs]:
    transcripts = {path: format for path, format in formats.items() if format in TRANSCRIPTS}
    others = [path for path in formats if path not in transcripts]
    parts = {
        name: _read_file(path, formats[path], name, options)
        for path, name in zip(others, _short_names(others), strict=True)
    }
    if transcripts:
        parts["transcripts"] = _read_transcripts(transcripts, options)
    elif options.score_pattern or options.score_table:
        raise UnstuckError("--score-pattern and --score-table are for transcripts with no scores.")
    elif options.count and "our-atif" not in formats.values():
        raise UnstuckError("--count is for transcripts. For a table, use --cost-column.")
    return parts


def _read_file(path: Path, format: Format, name: str, options: LogOptions) -> Logs:
    if format == "our-atif":
        return atif.read_ours(path, options)
    if format == "journal":
        return autoresearch.read_journal(path, name, options)
    sheet = load_sheet(path, options)
    read = autoresearch.read_results if autoresearch.is_results(sheet) else read_table
    return read(sheet, name, options)


def _read_transcripts(formats: dict[Path, Format], options: LogOptions) -> Logs:
    sessions.check_options(options)
    notes: list[str] = []
    scores = load_sheet(options.score_table.expanduser(), options) if options.score_table else None
    transcripts = []
    for format, read in TRANSCRIPTS.items():
        transcripts += read([path for path in formats if formats[path] == format], notes)
    return sessions.read_transcripts(transcripts, scores, options, notes)


def _short_names(paths: list[Path]) -> list[str]:
    """The files' stems, or else as much of their paths as tells them apart."""
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    common = os.path.commonpath([path.resolve().parent for path in paths])
    return [path.resolve().relative_to(common).as_posix() for path in paths]


def _refuse_mixed_scores(parts: dict[str, Logs]) -> None:
    names: dict[str, str] = {}
    for part in parts.values():
        for task in part.table["task"].unique():
            if names.setdefault(task, part.score_name) != part.score_name:
                raise UnstuckError(
                    f"One task is scored by both {names[task]!r} and {part.score_name!r}. "
                    "Give the files separately or, if these are the same, pass --task-name."
                )


def _joined(parts: dict[str, Logs], notes: list[str]) -> pd.DataFrame:
    """Two files that each have a run 1 hold two runs."""
    runs = pd.concat([part.table[RUN_KEY].drop_duplicates() for part in parts.values()])
    if (repeated := runs["run"][runs.duplicated()]).size:
        if any("parent" in part.table for part in parts.values()):
            raise UnstuckError(f"The run {repeated.iloc[0]} is in two files. Give only one.")
        notes.append(
            f"Runs of the same name in different files ({listed(repeated.unique(), 3)}) are taken "
            "as different runs. If one continues another, put them in one file."
        )
        parts = {
            name: replace(part, table=part.table.assign(run=f"{name}/" + part.table["run"]))
            for name, part in parts.items()
        }
    return pd.concat([part.table for part in parts.values()], ignore_index=True)


def _under_one_name(table: pd.DataFrame, column: str, name: str) -> pd.DataFrame:
    """Runs that only the old names told apart take those into their own."""
    runs = table[RUN_KEY].drop_duplicates()
    if runs.drop(columns=column).duplicated().any():
        table = table.assign(run=table[column] + "/" + table["run"])
    return table.assign(**{column: name})
