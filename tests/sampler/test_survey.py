import ctypes
import mmap
import os
from contextlib import closing

import pytest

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


def surveyed_around(change, at_s):
    """A survey of this process, renewed up to the change and for a little over a third as long again."""
    survey = Survey(is_brief=False)
    with closing(ProcTree(os.getpid(), None, False)) as tree, closing(survey.files):
        for step in range(29):
            if step == 20:
                before = survey.mappings
                change()
            now = step * at_s / 20
            tree.read(now)
            survey.renew(tree, now, now)
            sizes = survey.files.unmapped_bytes(tree, now)
    return sizes, survey.mappings - before


@pytest.mark.parametrize("at_s", [0.2, 3, 20])
def test_a_file_in_memory_is_seen_though_it_takes_the_descriptor_of_another(at_s):
    def replace():
        with open(os.memfd_create("late"), "wb", 0) as late:
            late.write(bytes(30_000_000))
            os.dup2(late.fileno(), module.fileno())

    with open(__file__) as module:
        assert surveyed_around(replace, at_s)[0] >= 30_000_000


def test_mappings_are_seen_to_split_though_the_address_space_stays():
    def split():
        start = ctypes.addressof(ctypes.c_char.from_buffer(block))
        for page in range(0, 2000, 2):
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + page * mmap.PAGESIZE), mmap.PAGESIZE, mmap.PROT_READ)

    with mmap.mmap(-1, 2000 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as block:
        assert surveyed_around(split, 1)[1] > 1900
