"""Stagnation detectors, applied to legs."""

from unstuck.engine import TaskInfo, Trace
from unstuck.engine.loop import Trigger
from unstuck.engine.spend import Unit
from unstuck.stagnation import Detector, History, ScoreStall


def score_stall(info: TaskInfo, patience: float) -> ScoreStall:
    return ScoreStall(patience, info.margin, info.minimize, relative=info.geometric)


def history_of(
    trace: Trace, unit: Unit, incumbent: float | None = None, interventions: int = 0
) -> History:
    """A leg as detectors see it. Findings and confidence come from its `submit` calls."""
    history = History(interventions=interventions)
    history.add(0, incumbent)
    for attempt in trace.attempts:
        made = attempt.submission
        if made.grade.status != "error":
            finding = made.note.strip() or None
            history.add(attempt.spend.cost(unit), attempt.score, finding, made.confidence)
    history.add(trace.points[-1].spend.cost(unit))
    return history


def when_stalled(
    detector: Detector, unit: Unit, incumbent: float | None = None, interventions: int = 0
) -> Trigger:
    def trigger(trace: Trace) -> str | None:
        stall = detector(history_of(trace, unit, incumbent, interventions))
        return f"stalled ({stall})" if stall else None

    return trigger
