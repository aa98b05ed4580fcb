"""The list of targets."""

from harness.targets.attached import Attached
from harness.targets.containers.compose import Compose
from harness.targets.containers.own import Container
from harness.targets.containers.target import WatchedContainer
from harness.targets.hosts.remote import Remote
from harness.targets.launcher import Launcher
from harness.targets.local import Local
from harness.targets.target import Assignment, Target

# The first that fits is taken.
TARGETS: tuple[type[Target], ...] = (Remote, Container, Compose, WatchedContainer, Attached, Launcher, Local)


def target_for(assignment: Assignment) -> Target:
    return next(kind for kind in TARGETS if kind.fits(assignment.plan))(assignment)
