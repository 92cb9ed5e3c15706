"""A user's files and run stores, as one tidy table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unstuck.engine import Store
from unstuck.engine.table import tidy_table
from unstuck.logs import LogOptions, Logs, read_logs
from unstuck.report.words import count


def read_runs(paths: Sequence[Path], options: LogOptions) -> Logs:
    stores = [path for path in paths if any(path.glob("runs/*/ledger.jsonl"))]
    tables, unfinished = [], 0
    for store in map(Store, stores):
        traces = list(store.traces())
        tables.append(tidy_table(traces))
        unfinished += sum(store.state(trace) != "finished" for trace in traces)
    notes = [f"Unfinished: {count(unfinished, 'run')}, read as far as each has come."] * bool(
        unfinished
    )
    if not (files := [path for path in paths if path not in stores]):
        return Logs(table=pd.concat(tables, ignore_index=True), notes=notes, score_name="score")
    logs = read_logs(files, options)
    table = pd.concat([*tables, logs.table], ignore_index=True)
    return replace(logs, table=table, notes=[*notes, *logs.notes])
