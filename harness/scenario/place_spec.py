"""The keys of `container:`."""

from typing import Annotated

from pydantic import Field

from harness.model.places import ENGINES
from harness.scenario.fields import RawCommand, RawText, Spec, choice

Engine = Annotated[str | None, choice(*ENGINES)]
ENGINE_HELP = "docker or podman. Default: the first of them that is installed."


class ContainerSpec(Spec):
    image: RawText = Field(description="It is pulled if the engine lacks it.")
    options: RawCommand | None = Field(None, description="More words for `docker run`, such as [--memory, 1g].")
    engine: Engine = Field(None, description=ENGINE_HELP)
