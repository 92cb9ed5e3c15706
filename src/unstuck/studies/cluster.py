"""A Dask cluster, as the executor of a lab."""

from concurrent.futures import Executor
from typing import Any

from unstuck.errors import UnstuckError

CONNECT_SECONDS = 10


def dask_executor(scheduler: Any) -> Executor:
    """`scheduler` is an address, or a `distributed.Client`."""
    try:
        from distributed import Client
    except ImportError:
        raise UnstuckError("A scheduler needs Dask: pip install distributed") from None
    if isinstance(scheduler, str):
        try:
            scheduler = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UnstuckError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    if not isinstance(scheduler, Client):
        raise UnstuckError(f"A scheduler is an address or a Dask client, not {scheduler!r}.")
    executor: Executor = scheduler.get_executor(pure=False)
    return executor
