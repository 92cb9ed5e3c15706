"""Ways to spend a budget, each a short function over the engine's legs. See docs/protocols.md."""

from unstuck.protocols.campaigns import campaign_table, run_campaigns
from unstuck.protocols.fleet import run_fleet
from unstuck.protocols.policies import CONTINUE, FRESH, RESET
from unstuck.protocols.strategy import Strategy

__all__ = [
    "CONTINUE",
    "FRESH",
    "RESET",
    "Strategy",
    "campaign_table",
    "run_campaigns",
    "run_fleet",
]
