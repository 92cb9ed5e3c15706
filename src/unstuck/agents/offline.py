"""What all offline agents have in common."""

import inspect
from pathlib import Path
from typing import ClassVar

from unstuck.engine.events import Json
from unstuck.engine.identity import digest, shipped_files
from unstuck.settings import Settings


class OfflineAgent(Settings):
    """A search procedure, in a folder of its own. It has no price and talks to no server."""

    command_seconds: float = 120

    libraries: ClassVar[tuple[Path, ...]] = ()  # other folders whose source shapes its search

    @property
    def identity(self) -> Json:
        # Its runs are free, so any edit to its source may as well start new ones.
        source = list(
            map(shipped_files, [Path(inspect.getfile(type(self))).parent, *self.libraries])
        )
        return self.model_dump() | {"class": type(self).__name__, "source": digest(source)}

    @property
    def offline(self) -> bool:
        return True

    @property
    def tariff(self) -> None:
        return None

    def served(self) -> None:
        return None
