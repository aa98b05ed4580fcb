"""The list of targets."""

from harness.targets.attached import Attached
from harness.targets.launcher import Launcher
from harness.targets.local import Local
from harness.targets.target import Assignment, Target

# The first that fits is taken.
TARGETS: tuple[type[Target], ...] = (Attached, Launcher, Local)


def target_for(assignment: Assignment) -> Target:
    return next(kind for kind in TARGETS if kind.fits(assignment.plan))(assignment)
