"""A language model, through litellm, in one long conversation. See docs/models.md."""

from unstuck.agents.llm.agent import LLMAgent

__all__ = ["LLMAgent"]
