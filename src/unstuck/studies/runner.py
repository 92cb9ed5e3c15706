"""Run a study's notebook through papermill, unless its report is up to date."""

import ast
import hashlib
import json
import re
from pathlib import Path

import yaml

from unstuck.bundled import PACKAGE, bundled
from unstuck.engine.events import Json
from unstuck.engine.identity import digest, shipped_files
from unstuck.errors import UnstuckError, unknown
from unstuck.report.pages import render_report, summary_of, write_index
from unstuck.studies.setup import Setup, project_root

# These change whether and how fast a study runs, and never what it finds.
NOT_RESULTS = {"max_spend", "dry_run", "workers"}
IN_LABEL = {"task", "profile"}


def notebooks() -> dict[str, Path]:
    """Studies by name, in order. A notebook in ./notebooks replaces the bundled one of its name."""
    folders = (bundled("notebooks"), project_root() / "notebooks")
    paths = [path for folder in folders for path in sorted(folder.glob("[0-9]*_*.ipynb"))]
    return {path.stem.partition("_")[2]: path for path in paths}


def read_parameters(path: Path) -> Json:
    try:
        parameters = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise UnstuckError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(parameters, dict):
        raise UnstuckError(f"{path} must hold lines of the form `name: value`.")
    return parameters


def run_studies(names: list[str], parameters: Json) -> None:
    """Run the named studies, or all of them, and bring the index up to date after each."""
    known = notebooks()
    for name in names:
        if name not in known:
            raise unknown("study", name, known)
    accepted = {name: _parameter_names(known[name]) for name in names or known}
    allowed = sorted(set().union(*accepted.values()))
    for parameter in parameters:
        if parameter not in allowed:
            raise unknown("parameter", parameter, allowed)
    for name, its_own in accepted.items():
        _run_study(name, known[name], {k: v for k, v in parameters.items() if k in its_own})


def _run_study(name: str, notebook: Path, parameters: Json) -> None:
    setup = Setup.from_notebook(parameters)
    deciding = {key: value for key, value in parameters.items() if key not in NOT_RESULTS}
    reports = project_root() / "reports"
    report = reports / _label(setup, deciding) / f"{name}.html"
    stamp = report.with_suffix(".json")
    source = shipped_files(PACKAGE) | _contents(bundled("data/published"))
    fingerprint = digest([str(deciding), notebook.read_text("utf-8"), source, _inputs(setup)])
    current = stamp.exists() and json.loads(stamp.read_text("utf-8"))["fingerprint"] == fingerprint
    shown = report.relative_to(project_root())
    if current and report.exists() and not setup.dry_run:
        print(f"{shown} is up to date.")
    else:
        from unstuck.studies.execute import execute

        if not (executed := execute(notebook, parameters)):
            return
        report.parent.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)  # a kill must not leave an old stamp on a new report
        report.with_suffix(".ipynb").write_text(json.dumps(executed, indent=1), "utf-8")
        report.write_text(render_report(executed), "utf-8")
        stamp.write_text(json.dumps(summary_of(executed) | {"fingerprint": fingerprint}), "utf-8")
        print(f"Wrote {shown}.")
    write_index(reports)


def _parameter_names(notebook: Path) -> set[str]:
    """The names that the cell tagged `parameters` assigns."""
    cells = json.loads(notebook.read_bytes())["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    nodes = (node for cell in tagged for node in ast.walk(ast.parse("".join(cell["source"]))))
    return {node.id for node in nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}


def _label(setup: Setup, parameters: Json) -> str:
    """A folder name that differs whenever the parameters do."""
    words = [setup.task, "+".join(setup.models) or "offline", setup.profile]
    text = Path(setup.data).stem if setup.data else "-".join(words)
    label = re.sub(r"[^A-Za-z0-9+]+", "-", text).strip("-")[:80]
    others = sorted((key, str(value)) for key, value in parameters.items() if key not in IN_LABEL)
    return f"{label}-{digest([text, others])[:8]}" if others else label


def _inputs(setup: Setup) -> object:
    """What lies outside the parameters and the source, and can change a study's result."""
    if setup.data:
        return _contents(project_root() / setup.data)
    return [setup.problem.identity, *((agent.identity, agent.served()) for agent in setup.agents)]


def _contents(path: Path) -> dict[str, str]:
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return {str(file): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
