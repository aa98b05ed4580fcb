"""Memory-growth tests for CI.

`track`, `assert_no_growth`, `integrations.dask.track_tasks` and `integrations.torch.OOMObserver` are public.
All else is private, and may change in any release.
"""

TYPE_CHECKING = False  # importing typing would cost more than all of this module
if TYPE_CHECKING:
    from harness.integrations.no_growth import assert_no_growth
    from harness.integrations.rounds import track

__all__ = ["assert_no_growth", "track"]

_MODULES = {"assert_no_growth": "harness.integrations.no_growth", "track": "harness.integrations.rounds"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
