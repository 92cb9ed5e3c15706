import re

import numpy as np
import pytest
import yaml
from helpers import unstuck
from scripted import submit

from unstuck.errors import UnstuckError
from unstuck.organisms import Traps, simulate
from unstuck.studies.forks import ForkSetup, ForkStudy
from unstuck.studies.organisms import OrganismSetup


def test_the_notebook_runs_on_a_users_data(tmp_path, rng):
    simulate(Traps(), 12, 24, rng).assign(system="<b>mine</b>").to_csv(tmp_path / "runs.csv")
    (tmp_path / "few.yaml").write_text(yaml.safe_dump({"organisms": ["traps"]}))
    flags = ["--profile", "tiny", "--data", "runs.csv", "--params", "few.yaml"]
    done = unstuck("study", "organisms", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    [report] = tmp_path.glob("reports/*/organisms.html")
    page = re.sub(r"base64,[^\"]*", "", report.read_text())
    assert page.count("<img") == 10 and "This is a what-if" in page and "0.996" in page
    assert "&lt;b&gt;mine" in page and "<b>mine" not in page and not re.search(r"\bnan\b", page)


def test_measured_forks_are_read_from_the_store_and_never_run(tmp_path, rng):
    shared = {"task": "maxsat", "profile": "tiny", "store": str(tmp_path)}
    before = OrganismSetup(**shared)
    fleet = before.run_fleet()
    assert before.borrowed_runs() == [] and not list(tmp_path.glob("choices/*.json"))
    assert len(list(tmp_path.glob("runs/*"))) == len(fleet)

    outcomes = ForkStudy(ForkSetup(**shared, control=False)).run().outcomes
    after = OrganismSetup(**shared)
    assert sorted(after.borrowed_runs()) == sorted(outcomes["run"]) != []
    shown = after.calibrate(simulate(Traps(), 8, 16, rng)).sections().html  # `fleet` is too small
    for arm, escaped in outcomes.groupby("arm")["escaped"]:
        counted = f"{escaped.sum()} of {len(escaped)}"
        assert re.search(rf">{arm}</td>(<td[^<]*</td>){{2}}<td[^<]*>{counted}:", shown)


def test_a_models_fleet_is_never_paid_for(tmp_path, serve, sandbox):
    server = serve(lambda request: submit())
    paid = {"model": server.model, "api_base": server.url, "price": "5,50", "max_spend": 99}
    paid |= {"task": "maxsat", "profile": "tiny", "seeds": 2, "budget": 2, "store": str(tmp_path)}
    paid["sandbox"] = "auto" if sandbox.isolated else "none"
    with pytest.raises(UnstuckError, match="never calls a model"):
        OrganismSetup(**paid).run_fleet()
    assert server.requests == []

    ForkSetup(**paid).run_fleet()
    calls, setup = len(server.requests), OrganismSetup(**paid)
    [note] = setup.calibrate(setup.table(setup.run_fleet())).findings()
    assert "too small to fit" in note and len(server.requests) == calls > 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"organisms": ["yeast"]}, "Unknown organism 'yeast'"),
        ({"organism_settings": {"traps": {"slowing": -1}}}, "Bad slowing"),
        ({"plan": {"runs": np.nan}}, "Bad runs"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(tmp_path, parameters, message):
    with pytest.raises(UnstuckError, match=message):
        OrganismSetup(store=str(tmp_path), **parameters).run_fleet()
    assert not any(tmp_path.iterdir())
