"""How the search agent tells others what has paid, and reads what they tell it."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from unstuck.agents.kernel_search.moves import MOVES
from unstuck.agents.kernel_search.optimizer.graph import Plan

_MOVE = f"({'|'.join(MOVES)})"
TALLY = re.compile(rf"{_MOVE} paid (\d+) of (\d+)")
GAIN = re.compile(rf"Score \S+: (?:Turn|Set) {_MOVE}")  # a submission's note, in a lesson
PLAN = re.compile(r"reaches (\d+) cycles with the plan (\{.*\})")


@dataclass
class Record:
    """How often each kind of move was tried, and how often it paid."""

    gains: Counter[str] = field(default_factory=Counter)
    tries: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Record") -> "Record":
        return Record(self.gains + other.gains, self.tries + other.tries)

    def chance(self, move: str) -> float:
        return (1 + self.gains[move]) / (2 + self.tries[move])

    def in_words(self, most: int = len(MOVES)) -> str:
        moves = sorted(self.tries, key=self.chance, reverse=True)[:most]
        tallies = [f"{move} paid {self.gains[move]} of {self.tries[move]}" for move in moves]
        return f"So far, {', '.join(tallies) or 'I have tried nothing'}."


def read_record(text: str) -> Record:
    record = Record(Counter(GAIN.findall(text)), Counter(GAIN.findall(text)))
    for move, gains, tries in TALLY.findall(text):
        record.gains[move] += int(gains)
        record.tries[move] += int(tries)
    return record


def offer(plan: Plan, cycles: float) -> str:
    return f"My best reaches {cycles:.0f} cycles with the plan {json.dumps(plan)}"


def read_offers(text: str) -> list[tuple[int, Plan]]:
    return [(int(cycles), json.loads(plan)) for cycles, plan in PLAN.findall(text)]
