"""The base of every part's settings class."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from unstuck.errors import UnstuckError, unknown


class Settings(BaseModel):
    """Frozen and checked. A wrong name or value is a one-line `UnstuckError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            # A misspelt name is also a missing one, and the spelling is the cause.
            problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise unknown("setting", name, type(self).model_fields) from None
            if problem["type"] == "missing":
                raise UnstuckError(f"The setting {name} is missing.") from None
            raise UnstuckError(f"Bad {name} {problem['input']!r}: {problem['msg']}.") from None
