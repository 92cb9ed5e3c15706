"""litellm, imported late because it takes seconds, and told not to contact anyone on its own."""

import functools
import os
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
