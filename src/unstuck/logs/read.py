"""Files and folders of any format, as one tidy table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from unstuck.logs import autoresearch
from unstuck.logs.delimited import read_delimited
from unstuck.logs.json_lines import records, sheet_of
from unstuck.logs.options import LogOptions
from unstuck.logs.result import Logs
from unstuck.logs.tables import read_table


def read_logs(paths: Sequence[Path | str], options: LogOptions | None = None) -> Logs:
    options = options or LogOptions()
    parts = []
    for path in map(Path, paths):
        if path.suffix == ".jsonl":
            lines = dict(records(path, []))
            if autoresearch.is_journal(next(iter(lines.values()))):
                parts.append(autoresearch.read_journal(path, lines, path.stem, options))
            else:
                parts.append(read_table(sheet_of(path, lines, []), path.stem, options))
        else:
            sheet = read_delimited(path, options)
            read = autoresearch.read_results if autoresearch.is_results(sheet) else read_table
            parts.append(read(sheet, path.stem, options))
    table = pd.concat([part.table for part in parts], ignore_index=True)
    return Logs(table, [n for part in parts for n in part.notes], parts[0].score_name)
