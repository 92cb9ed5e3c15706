"""The language-model agent, and the offline search agents that need no key."""
