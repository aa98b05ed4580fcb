import os
from contextlib import closing

from harness.sampler.proc_tree import ProcTree
from harness.sampler.survey import Survey


def test_a_spent_budget_does_not_leave_a_growing_figure_level(monkeypatch):
    monkeypatch.setattr("harness.sampler.survey._CPU_SHARE", 1e-12)
    monkeypatch.setattr("harness.sampler.survey._SAVINGS_S", 0)
    monkeypatch.setattr("harness.sampler.memory_files._MOST_FOLLOWED", 0)
    survey, seen = Survey(is_brief=False), set()
    with closing(ProcTree(os.getpid(), None, False)) as tree, open(os.memfd_create("kept"), "wb", 0) as kept:
        for second in range(100, 200):
            kept.write(bytes(4096))
            tree.read(second)
            survey.renew(tree, second, second)
            seen.add(survey.files.unmapped_sizes()["/memfd:kept"])
    survey.files.close()
    assert 6 <= len(seen) <= 8
