"""Ask a local server which model it has loaded. Many answer to any name at all."""

import json
from http.client import HTTPException
from urllib.request import urlopen

TELLING_FIELDS = ("n_params", "size")


def served_model(api_base: str, name: str) -> str | None:
    """The server's description of the model, or None where it is down or will not say."""
    try:
        with urlopen(f"{api_base}/models", timeout=5) as response:
            models = json.load(response)["data"]
        # A proxy lists many, and honours the name. A server with one model serves that one.
        [model] = [model for model in models if model["id"] == name] or models
        details = [model.get("root"), *map((model.get("meta") or {}).get, TELLING_FIELDS)]
        return " ".join(str(part) for part in [model["id"], *details] if part)
    except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError):
        return None
