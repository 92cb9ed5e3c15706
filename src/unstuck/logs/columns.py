"""Which column of a table holds what."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from unstuck.logs.options import LogOptions
from unstuck.logs.result import listed
from unstuck.logs.sheet import Sheet

UNITS = {
    **dict.fromkeys(["tokens", "total_tokens", "cumulative_tokens", "tokens_used"], "tokens"),
    **dict.fromkeys(["dollars", "usd", "cost_usd", "total_cost_usd", "$"], "dollars"),
    **dict.fromkeys(["seconds", "elapsed_seconds", "gpu_seconds"], "seconds"),
    **{name: name for name in ("credits", "minutes", "hours", "steps")},
}
COUNTERS = ["attempt", "iteration", "iter", "experiment", "step", "submission"]
TIMES = ["timestamp", "time", "datetime", "date", "created_at"]
# The first name of each role wins outright. Any other is taken only if it is alone.
NAMES = {
    "score": ["score", "metric", "reward", "fitness", "objective", "loss", "accuracy", "val_bpb"],
    "cost": ["cost", "cumulative_cost", "total_cost", *UNITS],
    "run": ["run", "run_id", "run_name", "session", "session_id", "seed", "replicate"],
    "task": ["task", "task_id", "task_name", "problem", "benchmark"],
    "system": ["system", "agent", "model", "method"],
    "status": ["status", "state", "outcome", "success", "valid", "correct", "passed"],
}
EXPORT_NUMBERS = ["prefix_cost", "steps", "tokens", "credits"]
OTHERS = ["direction", "unit", "parent", "prefix_cost", "commit", "description", "note"]
KNOWN = {*COUNTERS, *TIMES, *OTHERS, *(name for names in NAMES.values() for name in names)}
BRACKETED = re.compile(r"\s*[(\[](.*)[)\]]\s*$")


@dataclass(frozen=True)
class Columns:
    score: str
    cost: str | None
    run: str | None
    task: str | None
    system: str | None
    status: str | None
    order: str | None


def plain(header: str) -> str:
    """A header without its case, padding and bracketed unit: `Run ID ` is `run_id`."""
    return re.sub(r"[\s_-]+", "_", BRACKETED.sub("", header).strip().strip('"#').strip().lower())


def known_names(options: LogOptions) -> set[str]:
    given = [name for key, name in options if key.endswith("_column") and name]
    return KNOWN | set(map(plain, given))


def named(sheet: Sheet, names: Iterable[str]) -> list[str]:
    """The headers that go by any of `names`, in the order of `names`."""
    return [header for name in names for header in sheet.cells if plain(header) == name]


def find_columns(sheet: Sheet, options: LogOptions) -> Columns:
    found: dict[str, str | None] = {}
    for role in [*NAMES, "order"]:
        if (name := getattr(options, f"{role}_column")) is not None:
            found[role] = _given(sheet, role, name)
    for role in NAMES:
        if role not in found:
            found[role] = _guessed(sheet, role, taken=found.values())
    if "order" not in found:
        orders = [name for name in named(sheet, COUNTERS + TIMES) if name not in found.values()]
        found["order"] = next(iter(orders), None)
    score = found.pop("score") or _only_other(sheet, taken=found.values())
    return Columns(score=score, **found)


def unit_of(header: str) -> str:
    bracketed = BRACKETED.search(header)
    name = plain(bracketed[1] if bracketed else header)
    if name in COUNTERS:
        return "steps" if name == "step" else "attempts"
    return UNITS.get(name, "cost")


def _given(sheet: Sheet, role: str, name: str) -> str | None:
    matches = [name] if name in sheet.cells else named(sheet, [plain(name)])
    if len(matches) == 1 or (not matches and name.lower() == "none"):
        return next(iter(matches), None)
    headers = listed(sheet.cells, 30)
    raise sheet.problem(f"--{role}-column {name!r} must be exactly one of {headers}.")


def _guessed(sheet: Sheet, role: str, taken: Iterable[str | None]) -> str | None:
    free = [header for header in named(sheet, NAMES[role]) if header not in taken]
    matches = [header for header in free if plain(header) == role] or free
    if len(matches) > 1:
        raise sheet.problem(
            f"the {role} could be any of {listed(matches)}. Choose with --{role}-column."
        )
    if matches and plain(matches[0]) != role:
        sheet.notes.append(f"The column {matches[0]!r} is read as the {role} (--{role}-column).")
    return next(iter(matches), None)


def _only_other(sheet: Sheet, taken: Iterable[str | None]) -> str:
    others = [name for name in sheet.cells if name not in taken and plain(name) not in KNOWN]
    if len(others) != 1 or len(sheet.cells.columns) == 1:
        raise sheet.problem(
            f"no column is named score. Choose from {listed(sheet.cells, 30)} with --score-column."
        )
    sheet.notes.append(f"The column {others[0]!r} is read as the score (--score-column).")
    return str(others[0])
