"""litellm, imported late because it takes seconds, and told not to contact anyone on its own."""

import functools
import os
import re
from typing import Any

LOCAL_COPIES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@functools.cache
def litellm() -> Any:
    for name in LOCAL_COPIES:
        os.environ.setdefault(f"LITELLM_LOCAL_{name}", "True")
    import litellm as module

    module.disable_hf_tokenizer_download = True
    module.suppress_debug_info = True
    return module


def placeholder_key(model: str) -> dict[str, str]:
    """A local server takes any key, but litellm needs one."""
    return (
        {} if litellm().validate_environment(model)["keys_in_environment"] else {"api_key": "none"}
    )


def describe(model: str, error: Exception) -> str:
    """One line, fit for a ledger. Providers sometimes quote the key that they refuse."""
    text = str(error).partition("Traceback")[0]
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("KEY|TOKEN|SECRET", name):
            text = text.replace(value, f"[{name}]")
    text = " ".join(text.replace("litellm.", "").split())[:300].rstrip(".")
    return f"{model}: {text}."
