"""The base of all that is stored. Nothing changes a record or a result: a later stage makes a new one."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)  # most commands use few of them

    def replace(self, **changes: Any) -> Self:
        assert changes.keys() <= type(self).model_fields.keys(), changes.keys()
        return self.model_copy(update=changes)
