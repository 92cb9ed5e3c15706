"""Read a score from what a scoring command printed."""

import json
import math
from contextlib import suppress

from unstuck.engine import Grade


class NoScore(Exception):
    """The message is for the agent. The `log` may show sealed answers, so it is for the user."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def read_score(printed: str, score_name: str) -> Grade:
    """The last line is a number, or a JSON object with `score` and perhaps `feedback`."""
    lines = printed.strip().splitlines()
    if not lines:
        raise NoScore("the scoring command printed nothing")
    fields = _fields(lines[-1])
    score, feedback = fields.pop("score", None), str(fields.pop("feedback", ""))
    if score is None and feedback:
        raise NoScore(feedback)
    if not isinstance(score, float) or not math.isfinite(score):
        raise NoScore(
            'the scoring command\'s last line is not a finite number, nor {"score": number}',
            log=lines[-1],
        )
    feedback = f"{score_name} {score:.10g}\n{feedback}".strip()
    return Grade(status="ok", score=score, feedback=feedback, details={"printed": fields})


def _fields(line: str) -> dict[str, object]:
    with suppress(ValueError):
        return {"score": float(line)}
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(line, parse_int=float, parse_constant=str), dict):
            return value
    return {}
