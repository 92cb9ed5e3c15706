"""Prices, and a response's usage as four buckets."""

import json
import math
import re
from dataclasses import dataclass, replace

from unstuck.engine.events import Bill, Json
from unstuck.engine.spend import Price, Usage
from unstuck.errors import UnstuckError
from unstuck.litellm_loader import litellm

BYTES_PER_TOKEN = 3  # on the low side for English and code, so that estimates run high
LISTED_AS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


@dataclass(frozen=True)
class PriceList:
    """Prices by the prompt size above which they apply. Long prompts often cost more a token."""

    tiers: dict[int, Price]

    def at(self, prompt_tokens: int) -> Price:
        return self.tiers[max(size for size in self.tiers if size < max(prompt_tokens, 1))]


def parse_price(text: str) -> PriceList:
    """IN,OUT[,CACHE_READ[,CACHE_WRITE]]. Cached tokens cost as much as fresh ones unless given."""
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if not 2 <= len(numbers) <= 4 or not all(0 <= number < math.inf for number in numbers):
        raise UnstuckError(
            f"Bad price {text!r}. Give IN,OUT[,CACHE_READ[,CACHE_WRITE]] in dollars per million "
            "tokens, such as 3,15,0.3,3.75."
        )
    return PriceList({0: Price(*numbers, *[numbers[0]] * (4 - len(numbers)))})


def listing(provider: str, name: str) -> Json:
    """litellm's entry for a model, from the copy that it ships, or nothing."""
    listed = litellm().model_cost
    bare = listed.get(name, {})
    is_theirs = bare.get("litellm_provider", "").startswith(provider)
    return dict(listed.get(f"{provider}/{name}") or (bare if is_theirs else {}))


def listed_prices(entry: Json) -> PriceList | None:
    """A listed price of zero counts as unknown: only the user can say that a model is free."""
    rates = {tier["range"][0]: tier for tier in entry.get("tiered_pricing", []) if "range" in tier}
    rates.setdefault(0, entry)
    for key, rate in entry.items():
        if above := re.fullmatch(r"(.+)_above_(\d+)k_tokens", key):
            rates.setdefault(int(above[2]) * 1000, dict(entry))[above[1]] = rate
    tiers = {}
    for size, rate in rates.items():
        if not (rate.get(LISTED_AS["input"]) and rate.get(LISTED_AS["output"])):
            return None
        per_token = {
            name: rate.get(key) or rate[LISTED_AS["input"]] for name, key in LISTED_AS.items()
        }
        tiers[int(size)] = Price(**{name: round(r * 1e6, 9) for name, r in per_token.items()})
    return PriceList(tiers)


def reported_usage(usage: Json) -> Usage:
    """From OpenAI's or litellm's form, where the prompt includes the cache, or Anthropic's."""
    details = usage.get("prompt_tokens_details") or {}
    read = _first(details.get("cached_tokens"), usage.get("cache_read_input_tokens"))
    write = _first(
        usage.get("cache_creation_input_tokens"),
        details.get("cache_write_tokens"),
        details.get("cache_creation_tokens"),
    )
    prompt = _first(usage.get("prompt_tokens"))
    if not prompt:
        return Usage(
            _first(usage.get("input_tokens")), read, write, _first(usage.get("output_tokens"))
        )
    # Some servers leave reasoning out of the completion, and show it only in the total.
    output = max(_first(usage.get("completion_tokens")), _first(usage.get("total_tokens")) - prompt)
    return Usage(prompt - read - write if prompt >= read + write else prompt, read, write, output)


def estimate_tokens(content: object) -> int:
    return math.ceil(len(json.dumps(content, ensure_ascii=False).encode()) / BYTES_PER_TOKEN)


def make_bill(usage: Json, request: object, response: object, prices: PriceList | None) -> Bill:
    """Where the provider reports no usage, estimate it, with nothing counted as cached."""
    counted = reported_usage(usage)
    estimated = not (counted.prompt and counted.output)
    if not counted.prompt:
        counted = replace(counted, input=estimate_tokens(request))
    if not counted.output:
        counted = replace(counted, output=estimate_tokens(response))
    price = prices.at(counted.prompt) if prices else None
    return Bill(usage=counted, price=price, estimated=estimated)


def _first(*counts: object) -> int:
    return next((count for count in counts if isinstance(count, int) and count > 0), 0)
