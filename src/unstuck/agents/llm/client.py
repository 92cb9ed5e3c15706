"""One request to a provider, with failures sorted into those to retry, to bill and to report."""

import json
import random
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from unstuck.engine.events import Json
from unstuck.engine.interfaces import Turn
from unstuck.engine.process import Interrupted
from unstuck.errors import UnstuckError
from unstuck.litellm_loader import describe, litellm, without_keys

RETRY_STATUSES = (408, 409, 429)
LONGEST_PAUSE = 60
RETRIES_IF_NEVER_REACHED = 2  # then it is more likely a wrong address than an outage
OVERFLOW = re.compile(
    "prompt is too long|maximum context length|exceeds? (the )?(available )?context", re.IGNORECASE
)


class Overflow(Exception):
    """The conversation does not fit the model. Nothing was billed."""


@dataclass(frozen=True)
class Answer:
    """A response that is to be billed. One that could not be read has no message."""

    message: Json | None
    usage: Json
    finish: str = ""
    raw: str = ""


@dataclass
class Client:
    options: Json
    retries: int
    first_pause: float
    _answers: int = field(default=0, init=False)  # to any of the legs that share this client

    def complete(self, request: Json, turn: Turn) -> Answer:
        attempt, failures, answers = 0, 0, self._answers
        while True:
            try:
                answer = self._attempt(request)
            except Exception as error:
                if _caused_by(error, "RemoteProtocolError", "ReadError"):
                    turn.write_off()
                # While other legs get through, a rate limit is a queue and not an outage.
                if _status(error) == 429 and self._answers > answers:
                    failures, answers = 0, self._answers
                self._raise_unless_transient(error, failures)
                pause = self._pause(error, min(attempt, self.retries))
                print(f"{self._describe(error)} Retrying in {pause:.0f} s.", file=sys.stderr)
                if turn.stopping.wait(pause):
                    raise Interrupted from None
                attempt, failures = attempt + 1, failures + 1
            else:
                self._answers += 1
                return answer

    def _attempt(self, request: Json) -> Answer:
        bodies: list[str] = []

        def watch(call: Json) -> None:
            if call.get("log_event_type") == "post_api_call":
                bodies.append(str(call.get("original_response")))

        try:
            # litellm must not retry by itself, or it would hide responses that were billed.
            response = litellm().completion(
                **self.options, **request, max_retries=0, num_retries=0, logger_fn=watch
            )
        except Exception as error:
            if _caused_by(error, "ReadTimeout"):  # it was sent, so the provider may well bill it
                return Answer(None, {}, raw="no response in time")
            body = _json_object(bodies[0]) if bodies else {}
            usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
            refused = body.get("error") or _caused_by(error, "HTTPStatusError", "TransportError")
            if usage or (bodies and not refused and getattr(error, "status_code", None) == 500):
                return Answer(None, usage, raw=without_keys(bodies[0]))
            raise
        usage = response.model_dump(include={"usage"}, warnings=False).get("usage") or {}
        if not response.choices:
            return Answer(None, usage, raw="a response with no message")
        choice = response.choices[0]
        message = choice.message.model_dump(exclude_none=True, warnings=False)
        # JSON can carry half of a surrogate pair, which could never be sent back.
        text = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        return Answer(json.loads(text), usage, choice.finish_reason)

    def _raise_unless_transient(self, error: Exception, attempt: int) -> None:
        status = _status(error)
        overflowed = isinstance(error, litellm().ContextWindowExceededError) or status == 413
        if overflowed or (status == 400 and OVERFLOW.search(str(error))):
            raise Overflow(self._describe(error)) from None
        remote = status != 500 or _caused_by(error, "HTTPStatusError", "TransportError", "OSError")
        if not (remote and (status in RETRY_STATUSES or status >= 500)):
            raise UnstuckError(self._describe(error)) from None
        unreached = not self._answers and _caused_by(error, "ConnectError")
        if attempt >= (min(self.retries, RETRIES_IF_NEVER_REACHED) if unreached else self.retries):
            raise UnstuckError(
                f"{self._describe(error)} Gave up after {attempt + 1} tries; "
                "the same command resumes from here."
            ) from None

    def _pause(self, error: Exception, attempt: int) -> float:
        pause: float = self.first_pause * 2**attempt * random.uniform(1, 1.5)
        with suppress(KeyError, TypeError, ValueError):
            pause = max(pause, float(getattr(error, "litellm_response_headers", {})["retry-after"]))
        return min(pause, LONGEST_PAUSE)

    def _describe(self, error: Exception) -> str:
        return describe(self.options["model"], error)


def _json_object(text: str) -> Json:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


def _status(error: Exception) -> int:
    """The server's own, if it answered. Some versions of litellm report a 403 as a 500."""
    for cause in _causes(error):
        if type(cause).__name__.endswith("HTTPStatusError"):
            return int(vars(cause)["response"].status_code)
    return getattr(error, "status_code", 0) or 0


def _caused_by(error: BaseException, *names: str) -> bool:
    """By name, because litellm and the providers' libraries use more than one fork of httpx."""
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
