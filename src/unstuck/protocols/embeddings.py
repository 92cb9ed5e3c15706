"""Embeddings kept in the store, so that a replay sees the same stalls and pays for none."""

from collections.abc import Callable, Sequence

from unstuck.engine import Store
from unstuck.engine.events import Json
from unstuck.errors import UnstuckError
from unstuck.litellm_loader import describe, placeholder_key
from unstuck.stagnation import litellm_embedder


def stored_embedder(
    store: Store, model: str, api_base: str | None
) -> Callable[[str], Sequence[float]]:
    def embed(text: str) -> list[Json]:
        options = placeholder_key(model) if api_base else {}
        try:
            return [{"vector": litellm_embedder(model, api_base=api_base, **options)(text)}]
        except Exception as error:
            raise UnstuckError(describe(model, error)) from None

    def stored(text: str) -> Sequence[float]:
        [found] = store.choose(
            ["embedding", model, api_base, text], lambda made: [] if made else embed(text)
        )
        return list(found["vector"])

    return stored
