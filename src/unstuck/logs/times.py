"""Timestamps as seconds since 1970."""

import pandas as pd


def instants(text: pd.Series) -> pd.Series:
    """From ISO 8601, which is UTC unless it says otherwise. NaN for anything else."""
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
