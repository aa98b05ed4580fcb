"""A worktree of our own, in which `git bisect` picks the commits. The user's checkout is only read."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.model.errors import HarnessError, InputError
from harness.model.places import ComposeService
from harness.model.plan import WorkloadPlan
from harness.targets.scratch import Scratch, on_a_disk
from harness.text.printing import one_line, printable

Mark = Literal["good", "bad", "skip"]
# A git hook or alias that calls us sets these. They would turn each command on the user's checkout.
_OF_ANOTHER_TREE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SETTINGS = ("core.hooksPath=/dev/null", "submodule.recurse=false", "submodule.active=.", "log.showSignature=false")


class GitError(HarnessError):
    pass


def git(folder: Path, *arguments: str, codes: tuple[int, ...] = (0,)) -> str:
    """In a session of its own, so that Ctrl-C leaves nothing half done."""
    command = ["git", "-C", str(folder), *(word for each in _SETTINGS for word in ("-c", each)), *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    except FileNotFoundError:
        raise InputError("`harness bisect` needs git on the PATH. Install it.") from None
    if done.returncode not in codes:
        raise GitError(f"git {arguments[0]} failed: {one_line(os.fsdecode(done.stderr or done.stdout))}")
    return os.fsdecode(done.stdout).strip()


class Checkout:
    def __init__(self, inside: Path) -> None:
        for name in _OF_ANOTHER_TREE:
            os.environ.pop(name, None)
        try:
            self.root = Path(git(inside, "rev-parse", "--show-toplevel")).resolve()
        except GitError as error:
            raise InputError(f"The scenario must be in the repository to bisect. {error}") from None

    def ends(self, good: str, bad: str) -> tuple[str, str]:
        older, newer = map(self._commit, (good, bad))
        if older == newer or git(self.root, "merge-base", older, newer, codes=(0, 1)) != older:
            raise InputError(
                f"The good commit {older[:7]} is no ancestor of the bad one, {newer[:7]}. Give an earlier one as "
                "--good, such as their `git merge-base`; in a shallow clone, first run `git fetch --unshallow`."
            )
        return older, newer

    def _commit(self, name: str) -> str:
        if sha := git(self.root, "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", codes=(0, 1)):
            return sha
        raise InputError(f'There is no commit "{name}" here. Check it, or in a shallow clone `git fetch --unshallow`.')

    def title(self, commit: str) -> str:
        return printable(git(self.root, "log", "-1", "--format=%h %s", commit))

    def parents(self, commit: str) -> list[str]:
        return git(self.root, "rev-parse", f"{commit}^@").split()

    @contextmanager
    def worktree(self, commit: str) -> Iterator["Worktree"]:
        with closing(Scratch(on_a_disk())) as scratch:
            scratch.path.chmod(0o711)  # a process may run as another user
            root = scratch.path.resolve() / self.root.name
            git(self.root, "worktree", "add", "--detach", "--no-checkout", str(root), commit)
            try:
                yield Worktree(root)
            finally:
                with suppress(GitError):  # its folder goes all the same, and git then forgets it by itself
                    git(self.root, "worktree", "remove", "--force", "--force", str(root))


class Worktree:
    def __init__(self, root: Path) -> None:
        self.root = root

    def check_out(self, commit: str) -> None:
        """Without what was built for another commit. Raises GitError."""
        git(self.root, "checkout", "--force", "--detach", commit)
        git(self.root, "clean", "-ffdxq")
        if (self.root / ".gitmodules").exists():
            git(self.root, "submodule", "update", "--force", "--recursive")

    def take(self, plan: WorkloadPlan, checkout: Checkout) -> WorkloadPlan:
        """The plan, with its folder and its compose files here."""

        def moved(path: Path) -> Path:
            is_inside = (path := path.resolve()).is_relative_to(checkout.root)
            return self.root / path.relative_to(checkout.root) if is_inside else path

        servers = [
            replace(each, place=replace(each.place, path=moved(each.place.path)))
            if isinstance(each.place, ComposeService)
            else each
            for each in plan.servers
        ]
        moved(plan.folder).mkdir(parents=True, exist_ok=True)  # it may be younger than this commit
        return replace(plan, folder=moved(plan.folder), servers=tuple(servers))

    def begin(self, good: str, bad: str) -> None:
        git(self.root, "bisect", "start", "--no-checkout", bad, good, "--")
        self._cleared, self._tried = [good], {good, bad}

    def next_commit(self) -> str | None:
        commit = git(self.root, "rev-parse", "BISECT_HEAD")
        return None if commit in self._tried or len(self.suspects()) == 1 else commit

    def mark(self, commit: str, mark: Mark) -> None:
        git(self.root, "bisect", mark, commit, codes=(0, 2))  # with 2, only skipped ones are left
        self._tried.add(commit)
        self._cleared += [commit] * (mark == "good")

    def suspects(self) -> list[str]:
        """The earliest bad commit, and before it those that are not known to be good."""
        return git(self.root, "rev-list", "--topo-order", "refs/bisect/bad", "--not", *self._cleared).split()
