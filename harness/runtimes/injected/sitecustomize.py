"""Python imports this as it starts. Any Python may, even 2.7, so it has no newer syntax."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.hexversion >= 0x03070000:
        for _name in sorted(os.listdir(_folder)):
            if _name.startswith("_harness_hook_"):
                __import__(_name[: -len(".py")]).install(_folder)
finally:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
    _this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the one that this file hides
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _this)
