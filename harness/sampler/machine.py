"""The machine as a whole."""

from harness.model.record import Machine
from harness.sampler.gpu import Gpus
from harness.sampler.machine_facts import machine_facts


def describe_machine() -> Machine:
    gpus = Gpus.open()
    return Machine(**machine_facts(), gpus=gpus.names() if gpus else [])
