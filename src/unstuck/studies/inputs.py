"""A user's files and run stores, as one tidy table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstuck.engine import Store
from unstuck.engine.table import tidy_table
from unstuck.logs import LogOptions, Logs, read_logs


def read_runs(paths: Sequence[Path], options: LogOptions) -> Logs:
    stores = [path for path in paths if any(path.glob("runs/*/ledger.jsonl"))]
    tables = [tidy_table(Store(path).traces()) for path in stores]
    if not (files := [path for path in paths if path not in stores]):
        return Logs(table=pd.concat(tables, ignore_index=True), notes=[], score_name="score")
    logs = read_logs(files, options)
    return replace(logs, table=pd.concat([*tables, logs.table], ignore_index=True))
