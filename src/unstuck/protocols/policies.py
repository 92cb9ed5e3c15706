"""What a new leg inherits from an old one."""

from unstuck.engine import Policy

CONTINUE = Policy("continue", keeps_workspace=True, keeps_context=True)
RESET = Policy("reset", keeps_workspace=True, keeps_context=False)
FRESH = Policy("fresh", keeps_workspace=False, keeps_context=False)
