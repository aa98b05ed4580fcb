"""What earlier runs add to a report."""

from pydantic import BaseModel


class RunHistory(BaseModel):
    earlier_runs: int = 0
