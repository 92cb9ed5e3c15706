"""Which attempts failed, and which way is better."""

import re

import numpy as np
import pandas as pd

from unstuck.logs.options import LogOptions
from unstuck.logs.result import listed
from unstuck.logs.sheet import Sheet, mapped

FAILURE = r"crash|fail|err|time.?out|timed|oom|invalid|reject|abort|kill|cancel|diverg|incorrect"
FAILED = re.compile(rf"{FAILURE}|wrong|^(?:false|no|0|nan|running|pending)$")
SUCCEEDED = re.compile(r"ok|keep|kept|success|succeeded|pass(ed)?|valid|accepted|true|yes|1")
NEUTRAL = re.compile(r"|discard(ed)?|revert(ed)?|baseline|completed?|done|finished")
DIRECTIONS = {
    **dict.fromkeys(["minimize", "minimise", "min", "lower"], "minimize"),
    **dict.fromkeys(["maximize", "maximise", "max", "higher"], "maximize"),
}
ASK_DIRECTION = (
    "it does not say whether lower or higher scores are better. "
    "Pass --minimize or --maximize (in a study, set minimize: true or false in PARAMS)."
)


def statuses(sheet: Sheet, words: pd.Series, options: LogOptions, ours: bool) -> pd.Series:
    """Elsewhere an `error` is a failed attempt. Only in our own export is it the harness's."""
    also_failed = [word.strip() for word in (options.failed_status or "").lower().split(",")]
    meanings, unknown = {}, []
    for word in words.unique():
        if word in ("end", "compaction") or (ours and word == "error"):
            meanings[word] = word
        elif FAILED.search(word) or (word and word in also_failed):
            meanings[word] = "rejected"
        else:
            meanings[word] = "ok"
            if not (SUCCEEDED.fullmatch(word) or NEUTRAL.fullmatch(word)):
                unknown.append(repr(word))
    if unknown:
        sheet.notes.append(
            f"Scores with the status {listed(unknown)} count. If they should not, "
            "name the status in --failed-status."
        )
    return mapped(words, meanings.get)


def directions(sheet: Sheet, stated: pd.Series, options: LogOptions) -> pd.Series:
    """The flag, or else what the file says."""
    known = mapped(stated, lambda word: DIRECTIONS.get(word.lower()))
    if options.minimize is None:
        if known.isna().any():
            raise sheet.problem(ASK_DIRECTION)
        return known
    direction = "minimize" if options.minimize else "maximize"
    if (known.dropna() != direction).any():
        sheet.notes.append(f"--{direction} overrides the direction that {sheet.path} gives.")
    return mapped(stated, lambda _: direction)


def doubtful_zeros(rows: pd.DataFrame) -> pd.Series:
    """Tools log a crash as 0, so a 0 that would be its task's best needs someone's word for it."""
    lower = rows["direction"] == "minimize"
    merit = (rows["score"] * np.where(lower, -1, 1)).groupby(rows["task"])
    is_best = (rows["score"] == 0) & (merit.transform("max") == 0)
    return is_best & (lower | (merit.transform("min") < 0))


def crashed_zeros(
    sheet: Sheet, rows: pd.DataFrame, words: pd.Series, zero_is_score: bool | None
) -> pd.Series:
    zero = rows["score"] == 0
    if zero_is_score is not None or not zero.any():
        return zero & (zero_is_score is False)
    vouched = zero & words.isin([word for word in words.unique() if SUCCEEDED.fullmatch(word)])
    doubtful = doubtful_zeros(rows) & ~vouched.groupby(rows["task"]).transform("any")
    # A true best would not have been discarded.
    if (unclear := doubtful & ~words.isin(["discard", "discarded"])).any():
        raise sheet.problem(
            "a score of 0 would be the best, and is often a crash. "
            "Pass --zero-is-failure or --zero-is-score.",
            unclear.idxmax(),
        )
    if doubtful.any():
        sheet.notes.append("Discarded attempts with a score of 0 count as failed.")
    return doubtful
