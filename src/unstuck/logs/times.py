"""Timestamps as seconds since 1970. A time without a zone is taken as UTC."""

import math
from datetime import UTC, datetime

import pandas as pd


def instant(text: object) -> float:
    """From ISO 8601. NaN for anything else."""
    try:
        time = datetime.fromisoformat(str(text))
    except ValueError:
        return math.nan
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def instants(text: pd.Series) -> pd.Series:
    """`instant` for a whole column."""
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
