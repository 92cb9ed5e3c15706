"""How the agent tells others what has paid, and reads what they tell it."""

import json
import re
from collections import Counter

from unstuck.agents.cifar_search.moves import MOVES, Plan
from unstuck.agents.kernel_search.notes import Record

_MOVE = f"({'|'.join(MOVES)})"
TALLY = re.compile(rf"{_MOVE} paid (\d+) of (\d+)")
GAIN = re.compile(rf"Score \S+: Try {_MOVE}")  # a submission's note, in a lesson
OFFER = re.compile(r"reaches merit (\S+) with the plan (\{.*?\})")


def read_record(text: str) -> Record:
    lessons = Counter(GAIN.findall(text))
    tallies = (
        Record(Counter({move: int(gains)}), Counter({move: int(tries)}))
        for move, gains, tries in TALLY.findall(text)
    )
    return sum(tallies, Record(lessons, lessons))


def offer(plan: Plan, merit: float) -> str:
    return f"My best reaches merit {merit!r} with the plan {json.dumps(plan)}"


def read_offers(text: str) -> list[tuple[float, Plan]]:
    return [(float(merit), json.loads(plan)) for merit, plan in OFFER.findall(text)]
