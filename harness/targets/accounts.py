"""The users that `user:` names."""

import os
import pwd
from dataclasses import dataclass
from typing import Any

from harness.model.errors import InputError
from harness.model.plan import WorkloadPlan


@dataclass(frozen=True)
class Account:
    entry: pwd.struct_passwd

    @property
    def popen_arguments(self) -> dict[str, Any]:
        groups = os.getgrouplist(self.entry.pw_name, self.entry.pw_gid)
        return {"user": self.entry.pw_uid, "group": self.entry.pw_gid, "extra_groups": groups}

    @property
    def env(self) -> dict[str, str]:
        return {"HOME": self.entry.pw_dir, "USER": self.entry.pw_name, "LOGNAME": self.entry.pw_name}


def account_of(user: str | None) -> Account | None:
    """None for our own. Raises KeyError."""
    entry = user and (pwd.getpwuid(int(user)) if user.isdecimal() else pwd.getpwnam(user))
    return Account(entry) if entry and entry.pw_uid != os.geteuid() else None


def check_users(workload: WorkloadPlan) -> None:
    for user in sorted(workload.users):
        try:
            account = account_of(user)
        except (KeyError, OverflowError):
            raise InputError(
                f"{workload.name} has `user: {user}`, and this machine has no such user. Add one."
            ) from None
        if account and os.geteuid():
            raise InputError(
                f"{workload.name} has `user: {user}`, and only root can run a program as another user. "
                "Run the harness as root, or leave `user:` out."
            )
