"""The scaling report as a page, with no notebook to run."""

from collections.abc import Sequence
from importlib.metadata import version

import numpy as np

from unstuck.analysis.advice import Advice
from unstuck.report.pages import render_template
from unstuck.report.scaling_report import ScalingReport


def advice_page(
    advice: Sequence[Advice], budget: float | None, notes: Sequence[str], files: Sequence[str]
) -> str:
    report = ScalingReport(advice, budget, notes, np.random.default_rng(0))
    return render_template(
        "advice",
        title="How long should a run be?",
        report=report,
        files=files,
        version=version("unstuck"),
    )
