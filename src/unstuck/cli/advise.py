"""`unstuck advise`: an answer from logs that already exist."""

import json
from pathlib import Path
from typing import Any

import click

from unstuck.cli import options
from unstuck.cli.log_options import log_options

POSITIVE = click.FloatRange(min=0, min_open=True, max=1e30)


@click.command()
@click.argument(
    "paths",
    nargs=-1,
    required=True,
    metavar="FILE...",
    type=click.Path(exists=True, path_type=Path),
)
@click.option("--budget", type=POSITIVE, help="A budget to split, in the unit of the logs' cost.")
@click.option(
    "--stall",
    type=POSITIVE,
    help="The cost with no gain that is a plateau. Default: a third of a run's.",
)
@click.option(
    "--baseline/--no-baseline",
    default=None,
    help="Whether each run's first row is a starter's score. Default: detect it.",
)
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Write the full report here."
)
@options.as_json
@log_options
def advise(
    paths: tuple[Path, ...],
    budget: float | None,
    stall: float | None,
    baseline: bool | None,
    html: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Say how long a run should be, from tables, transcripts, folders of them, or a run store."""
    from unstuck import analysis
    from unstuck.logs import LogOptions
    from unstuck.report import advice_findings
    from unstuck.studies.inputs import read_runs

    if html and html.exists() and any(map(html.samefile, paths)):
        raise click.BadParameter(
            "the report would overwrite a file that it reads.", param_hint="--html"
        )
    logs = read_runs(paths, LogOptions(**options.given(**reading)))
    advice = analysis.advise(
        logs.table, minimize=reading["minimize"], baseline=baseline, stall=stall
    )
    notes = [*logs.notes, *advice_findings.many_tests(advice)]
    if as_json:
        groups = [advice_findings.as_json(each, budget) for each in advice]
        click.echo(json.dumps({"groups": groups, "notes": notes}, indent=2))
    else:
        passages = ["\n".join(notes)] + [
            "\n  ".join([advice_findings.headline(each), *advice_findings.findings(each, budget)])
            for each in advice
        ]
        options.say("\n\n".join(filter(None, passages)))
    if html:
        from unstuck.report.advice_page import advice_page

        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(
            advice_page(advice, budget, logs.notes, [path.name for path in paths]), "utf-8"
        )
        click.echo(f"Wrote {html}.", err=True)
