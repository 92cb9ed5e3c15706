"""What the readers return, and how they word it."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

COLUMNS = ["task", "system", "run", "cost", "score", "status", "direction", "unit"]
RUN_KEY = ["task", "system", "run"]


@dataclass(frozen=True)
class Logs:
    table: pd.DataFrame
    notes: list[str]  # sentences to show beside any advice
    score_name: str


def listed(items: Iterable[object], most: int = 8) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" * (len(texts) > most))
