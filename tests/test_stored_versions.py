"""What users have stored must open in every later version. Never write these fixtures again."""

import shutil
from pathlib import Path

import pytest
from helpers import NumberTask, files_in, steps, unstuck

from unstuck.agents.llm import LLMAgent
from unstuck.engine import Lab
from unstuck.protocols import Strategy, run_campaigns

DATA = Path(__file__).with_name("data")


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(DATA / "store-v1", tmp_path / "store")


def test_version_1_exports_the_same_table(store):
    exported = unstuck("export", "--store", store).stdout
    assert exported.splitlines() == (DATA / "store-v1.csv").read_text().splitlines()


def test_version_1_gives_back_its_files_and_transcripts(store, tmp_path):
    unstuck("checkout", "seed1", tmp_path / "best", "--store", store)
    assert files_in(tmp_path / "best") == {
        "number": (b"4\n", False),
        "d": ("folder",),
        "d/link": ("link", "../number"),
        "d/run": (b"\0\1", True),
    }
    assert "Set it to 4." in unstuck("show", "seed1", "--store", store).stdout


def test_version_1_is_not_paid_for_again(store):
    """A change to a prompt, a tool's wording or a digest would rename every run that users have."""
    lab = Lab(store, peek=True)
    agent = LLMAgent(model="openai/fixture", price="5,50", compact_at=1300)
    sizes = {"stall": 3, "branches": 2, "branch_budget": 1}
    strategy = Strategy(policy="branch-distill", detector="fixed", **sizes)
    [campaign] = run_campaigns(lab, [(strategy, lab.leg(NumberTask(), agent, 1))], steps(9))
    assert not lab.unfinished and campaign.spend.steps == 9
