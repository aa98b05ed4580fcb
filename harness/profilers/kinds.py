"""The list of profilers."""

from harness.profilers.attach.visits import JvmVisit, NodeVisit, PythonVisit
from harness.profilers.handles import Handles
from harness.profilers.jemalloc import Jemalloc
from harness.profilers.jvm import JvmHeap
from harness.profilers.massif import Massif
from harness.profilers.memray import Memray
from harness.profilers.pprof import Pprof
from harness.profilers.profiler import Profiler
from harness.profilers.python_census import PythonCensus
from harness.profilers.v8 import V8

# All that fit a case watch the same second run.
PROFILERS: tuple[type[Profiler], ...] = (Memray, PythonCensus, V8, JvmHeap, Pprof, Jemalloc, Massif, Handles)
# With `--inject`, for a process that was running already.
VISITS: tuple[type[Profiler], ...] = (PythonVisit, NodeVisit, JvmVisit)
