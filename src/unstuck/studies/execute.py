"""Run a notebook through papermill. Importing this takes seconds, so it is done late."""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from unstuck.engine.events import Json
from unstuck.errors import UnstuckError
from unstuck.studies.setup import project_root


def execute(notebook: Path, parameters: Json) -> Any:
    """The executed notebook, or None after a dry run."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as sockets:

        class ThisPython(AsyncKernelManager):
            """This interpreter, whatever "python3" means to the user's Jupyter, on no port."""

            def __init__(self, **options: Any) -> None:
                specs = KernelSpecManager(kernel_dirs=[])
                # After Ctrl-C the kernel waits for its calls in flight, so allow it time.
                options["shutdown_wait_time"] = 4 * 3600
                super().__init__(
                    kernel_spec_manager=specs, transport="ipc", ip=f"{sockets}/kernel", **options
                )

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                # What cells print still arrives. This is only the kernel's noise on being stopped.
                await super().start_kernel(**options | {"stderr": subprocess.DEVNULL})

        try:
            return papermill.execute_notebook(
                str(notebook),
                None,
                parameters,
                kernel_name="python3",
                kernel_manager_class=ThisPython,
                cwd=project_root(),
                progress_bar=False,
                stderr_file=sys.stderr,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == "DryRun":
                print(error.evalue)
                return None
            if error.ename == "UnstuckError":
                raise UnstuckError(error.evalue) from None
            print(*error.traceback, sep="\n", file=sys.stderr)
            raise UnstuckError(f"{notebook.name} failed: {error.ename}: {error.evalue}") from None
