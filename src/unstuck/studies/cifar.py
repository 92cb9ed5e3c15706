"""The tinyCIFAR study: the fork study, read as accuracy and size."""

from typing import Literal

from unstuck.report.cifar_report import CifarReport
from unstuck.studies.forks import ForkSetup, ForkStudy
from unstuck.tasks.cifar import CifarTask


class CifarSetup(ForkSetup):
    task: Literal["cifar"] = "cifar"


def run_cifar(setup: CifarSetup) -> CifarReport:
    assert isinstance(setup.problem, CifarTask)
    return CifarReport(ForkStudy(setup).run(), setup.problem.merit)
