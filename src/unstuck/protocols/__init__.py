"""Ways to spend a budget, each a short function over the engine's legs."""

from unstuck.protocols.fleet import run_fleet
from unstuck.protocols.policies import CONTINUE, FRESH, RESET

__all__ = ["CONTINUE", "FRESH", "RESET", "run_fleet"]
