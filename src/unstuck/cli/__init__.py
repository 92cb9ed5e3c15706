"""The `unstuck` command. Each command imports what it needs, so that `--help` is quick."""

import sys

import click

from unstuck.cli import advise, runs, studies, workspaces
from unstuck.errors import UnstuckError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="unstuck")
def unstuck() -> None:
    """Measure what to do when a long-running coding agent stops improving."""


for command in (
    *(studies.study, studies.run, advise.advise),
    *(workspaces.init, workspaces.grade, workspaces.checkout),
    *(runs.status, runs.export, runs.show),
):
    unstuck.add_command(command)


def main() -> None:
    try:
        sys.exit(unstuck.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
    except click.ClickException as error:
        sys.exit(f"unstuck: {error.format_message()}")
    except (UnstuckError, OSError) as error:
        sys.exit(f"unstuck: {error}")
    except click.Abort:
        print("unstuck: Interrupted. The same command resumes from here.", file=sys.stderr)
        sys.exit(130)
