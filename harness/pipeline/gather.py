"""Takes in what other tools wrote while a workload ran."""

from pathlib import Path

from harness.model.plan import WorkloadPlan
from harness.model.result import WorkloadResult


def gather(plan: WorkloadPlan, workload: WorkloadResult, folder: Path) -> None:
    pass
