"""What lies behind PyTorch's tensors, unseen by the collector: their storage, and their autograd graph.

It runs in the census's copy. So it uses only getters that keep the GIL, and unpacks nothing, which could run a hook.
"""

from __future__ import annotations

import sys
from types import GetSetDescriptorType
from typing import Any

_NODE_BYTES = 300  # at least, in C++
_mro, _namespace = (type.__dict__[name].__get__ for name in ("__mro__", "__dict__"))


class Tensors:
    def __init__(self, base: Any) -> None:
        self._base = base
        self._kept = [sys.modules["torch._C"].DisableTorchFunction()]  # and all that we make, so that nothing is freed
        self._kept[0].__enter__()
        self._storages: set[int] = set()
        self._nodes: set[int] = set()

    def storage_bytes(self, tensors: list[Any]) -> int:
        """Each storage in the machine's memory counts once, and whole, however little of it a view shows."""
        size = 0
        for tensor in tensors:
            try:
                storage = self._base.untyped_storage(tensor)
                self._kept += tensor, storage
                if self._base.is_cpu.__get__(tensor) and storage.data_ptr() not in self._storages:
                    self._storages.add(storage.data_ptr())
                    size += storage.nbytes()
            except Exception:  # it is sparse, or no tensor
                continue
        return size

    def graph(self, tensors: list[Any]) -> tuple[int, int]:
        """Its nodes that no other tensor has led to, and their bytes with what they saved for the backward pass."""
        pending, before = list(map(self._base.grad_fn.__get__, tensors)), len(self._nodes)
        saved: list[Any] = []
        self._kept.append(pending)
        for node in pending:
            if node is not None and id(node) not in self._nodes:
                self._nodes.add(id(node))
                for name, getter in (each for kind in _mro(type(node)) for each in _namespace(kind).items()):
                    try:
                        if type(getter) is GetSetDescriptorType and name == "next_functions":
                            pending += [following for following, _ in getter.__get__(node)]
                        elif type(getter) is GetSetDescriptorType and name.startswith("_raw_saved_"):
                            raw = getter.__get__(node)
                            saved += [each.data for each in (raw if type(raw) is tuple else (raw,))]
                    except Exception:  # the backward pass has freed it
                        continue
        nodes = len(self._nodes) - before
        return nodes, _NODE_BYTES * nodes + self.storage_bytes(saved)
