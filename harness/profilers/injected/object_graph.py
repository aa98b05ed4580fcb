"""A census of this Python's objects by path, as ../holders.py reads it.

It runs in a forked copy, and must run none of the program's code there. So it asks an object nothing that a class
can override: no attribute, hash, comparison, length or truth. It uses the collector's own view and the slots of
built-in types. It imports nothing and never lets go of the GIL.

The objects of one path and type are handled as one batch, so that the loops over them run in C.
"""

from __future__ import annotations

import gc
import sys
from collections import Counter, deque
from functools import partial
from itertools import chain, compress, repeat
from operator import is_not, not_
from types import (
    AsyncGeneratorType,
    BuiltinFunctionType,
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, Callable, Iterable  # noqa: UP035

_MOST_ROWS, _DEEPEST = 300_000, 40
_MANY_DIGITS = 4
_FEW = 3  # coroutines of one function that are still the program's structure, and not its load
_MANY, _SMALL_BYTES, _OUR_REFERENCES = 1000, 256, 4
_TRIFLE_BYTES = 2000  # fewer bytes of strings and numbers count with what refers to them
_HEAD_START = 2  # levels
_GC_HEADER_BYTES, _HAS_GC, _IS_HEAP_TYPE, _OPTIMIZED = 16, 1 << 14, 1 << 9, 1
_GARBAGE, _NATIVE = "<garbage>", "<native code>"
_MOST_ORIGINS, _MOST_TRACED = 4, 2000  # of one row
_TIMERS = ("TimerHandle", "Handle")
_LOOPS = ("asyncio", "_asyncio", "uvloop")
# Only a cache's or a queue's own attribute is its bound. Another object's `max_size` may be about anything.
_BOUNDED = ("cache", "lru", "queue")
_BOUNDS = ("maxsize", "maxlen", "maxentries", "maxitems", "capacity")

_ATOMS = set(map(id, (str, bytes, int, float, bool, complex, type(None))))
_FIXTURES = set(map(id, (CodeType, GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType)))
_FIXTURES.add(id(WrapperDescriptorType))
_SUSPENDED = {id(CoroutineType): "cr", id(GeneratorType): "gi", id(AsyncGeneratorType): "ag"}
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_WEAK = {"WeakSet", "WeakValueDictionary"}
_stored_mro, _stored_namespace, _flags, _qualname = (
    type.__dict__[name].__get__ for name in ("__mro__", "__dict__", "__flags__", "__qualname__")
)
_module_namespace = vars(ModuleType)["__dict__"].__get__


def _mro(kind: type) -> Any:
    """A built-in type may never have been made ready."""
    return _stored_mro(kind) or (kind, object)


def _namespace(kind: type) -> Any:
    return _stored_namespace(kind) or {}


def _is_a(kind: type, base: type) -> bool:
    return any(each is base for each in _mro(kind))


def _text(namespace: Any, key: str) -> str:
    value = namespace.get(key)
    return value if type(value) is str else ""


class Layout:
    """How to look into the instances of one type."""

    def __init__(self, kind: type, files: dict[str, str]) -> None:
        self.name = _qualname(kind).rpartition("<locals>.")[2]
        self.header = _GC_HEADER_BYTES if _flags(kind) & _HAS_GC else 0
        self.is_class = _is_a(kind, type)
        self.is_weak = self.name in _WEAK
        self.size_of = self._slot(kind, "__sizeof__", MethodDescriptorType)
        self.container: Any = next((each for each in _CONTAINERS if _is_a(kind, each)), None)
        self.fields: list[tuple[str, Any]] = []
        self.namespace_of: Any = None
        self.file = self.opaque = ""  # the latter is that of a base whose instances may own memory unseen
        self.bases: dict[str, type] = {}  # by package and name
        self.is_plain = True  # it has nothing but its attributes
        for base in _mro(kind):
            members = _namespace(base)
            module = (
                _text(members, "__module__")
                if _flags(base) & _IS_HEAP_TYPE
                else type.__dict__["__module__"].__get__(base)
            )
            file = files.get(module, "")
            self.file = self.file or file
            # Instances of an extension's type may own memory that they do not tell of.
            is_native = type(members.get("__new__")) is BuiltinFunctionType
            self.is_plain &= base is object or (
                bool(_flags(base) & _IS_HEAP_TYPE) and not is_native and file[-3:] == ".py"
            )
            if is_native and "-packages" in file and "__sizeof__" not in members:
                self.opaque = file
            self.bases[module.partition(".")[0] + "." + _qualname(base)] = base
            self.fields += [
                (name, each)
                for name, each in members.items()
                if type(each) is MemberDescriptorType and name[:2] != "__"
            ]
            if self.namespace_of is None and type(members.get("__dict__")) in (
                GetSetDescriptorType,
                MemberDescriptorType,
            ):
                self.namespace_of = members["__dict__"].__get__
            if module == "numpy" and _qualname(base) == "ndarray":  # a view keeps its base, unseen by the collector
                self.fields.append(("base", members["base"]))
        self.tensor = self.bases.get("torch.TensorBase") or self.bases.get("torch._TensorBase")
        self.is_task = any(loop + ".Task" in self.bases for loop in _LOOPS)
        self.is_timer = any(f"{loop}.{name}" in self.bases for loop in _LOOPS for name in _TIMERS)
        self.may_be_bounded = any(word in name.partition(".")[2].lower() for name in self.bases for word in _BOUNDED)

    @staticmethod
    def _slot(kind: type, name: str, wanted: type) -> Any:
        return next(each for each in (_namespace(base).get(name) for base in _mro(kind)) if type(each) is wanted)


class Walk:
    def __init__(self, tensors: Callable[[type], Any], origins: Callable[[list[Any]], Any] | None) -> None:
        """`origins` gives the stack that allocated each object, where that was traced."""
        self.rows: list[list[Any]] = []  # parent, label, type, objects, size, entries, file, address, and rarer facts
        self.names: dict[int, list[tuple[str, str]]] = {}  # of each global: its paths, each with its module's file
        self._new_tensors, self._origins = tensors, origins
        self._tensors: Any = None
        self._everything = gc.get_objects()  # also keeps them all alive, and so keeps their finalizers from running
        self._kept: list[Any] = []  # what we made while looking, so that no id is used twice
        self._seen = {id(self), id(vars(self)), id(self.rows), id(self._everything)}
        self._numbers: dict[tuple[int, str, str], int] = {}
        self._depths: list[int] = []
        self._layouts: dict[int, Layout] = {}
        self._queue: deque[tuple[int, Layout, list[Any]]] = deque()
        self._modules = [
            (name, _module_namespace(module), module)
            for name, module in list(sys.modules.items())
            if type(name) is str and _is_a(type(module), ModuleType)
        ]
        self._words: set[Any] = set()  # of the program's code. An attribute with any other name is its data
        self._files = {name: _text(namespace, "__file__") for name, namespace, _ in self._modules}
        self._seen.add(id(self.names))

    def take(self, frames: Iterable[FrameType], is_users: Callable[[str], bool]) -> list[list[Any]]:
        """`frames` are the innermost of each of the program's threads."""
        self._seen.update(id(each) for _, namespace, module in self._modules for each in (namespace, module))
        self._seen.add(id(sys.modules))
        running = [frame for innermost in frames for frame in _outermost_first(innermost)]
        suspended, loops = self._set_aside()
        self._seen.update(map(id, chain(running, suspended, loops)))
        scopes = [*filter(None, map(_frame_of, suspended)), *running]
        self._seen.add(id(self._words))
        functions = [each for each in self._everything if type(each) is FunctionType]
        self._learn_words([*(each.__code__ for each in functions), *(frame.f_code for frame in scopes)])
        # Of two paths to an object, the one from a name that the user knows is the better, even if a little longer.
        self._add_modules([each for each in self._modules if each[0] == "__main__" or is_users(self._files[each[0]])])
        self._spread(1)
        for frame in scopes:
            if is_users(frame.f_code.co_filename):
                self._add_locals(frame)
        self._spread(_HEAD_START)
        # A module is listed after those that it imports, and what it took from them is theirs.
        libraries = [each for each in self._modules if not each[0].startswith(("_harness", "memray"))]
        self._add_modules(libraries, is_strict=True)
        self._spread(_HEAD_START)
        self._add_modules(libraries)
        self._spread()
        for frame in scopes:
            self._add_locals(frame)
            self._spread()
        for label, objects in (("the event loop", loops), ("a suspended call", [*suspended, *running])):
            self._seen.difference_update(map(id, objects))
            self._add(-1, label, objects, "")
            self._spread()
        self._walk_the_rest()
        return self.rows

    def extensions(self) -> list[tuple[str, str]]:
        return [(name, file) for name, file in self._files.items() if file.endswith(".so")]

    def _learn_words(self, codes: list[CodeType]) -> None:
        for code in {id(code): code for code in codes}.values():
            self._words.update(code.co_names, code.co_varnames, [each for each in code.co_consts if type(each) is str])

    def _set_aside(self) -> tuple[list[Any], list[Any]]:
        """Paths through these would be long, and would differ from one moment to the next."""
        kinds = list(map(id, map(type, self._everything)))
        one_of_each = dict(zip(kinds, self._everything))  # noqa: B905
        loop_kinds = {
            kind
            for kind, each in one_of_each.items()
            if any(_qualname(base) == "AbstractEventLoop" for base in _mro(type(each)))
        }
        by_type = _by_type(list(compress(self._everything, map({*loop_kinds, *_SUSPENDED}.__contains__, kinds))))
        by_code: dict[int, list[Any]] = {}
        for kind, prefix in _SUSPENDED.items():
            for each in by_type.get(kind, ()):
                by_code.setdefault(id(getattr(each, prefix + "_code")), []).append(each)
        few = [each for group in by_code.values() if len(group) <= _FEW for each in group]
        awaited = {id(each.cr_await) for each in few if type(each) is CoroutineType}
        loops = [each for kind in loop_kinds for each in by_type[kind]]
        return sorted(few, key=lambda each: id(each) in awaited), loops

    def _add_modules(self, modules: list[tuple[str, Any, Any]], is_strict: bool = False) -> None:
        """`is_strict` leaves out the instances of other packages' classes, such as each module's logger."""
        for name, namespace, _ in modules:
            file = self._files[name]
            title = file.rpartition("/")[2][:-3] if name == "__main__" and file.endswith(".py") else name
            own = {
                key: value
                for key, value in dict.items(namespace)
                if type(key) is str and not _is_imported(value, name, is_strict)
            }
            for key, value in () if is_strict else own.items():
                if id(type(value)) not in _ATOMS and type(value) is not ModuleType and key[:2] != "__":
                    self.names.setdefault(id(value), []).append((f"{title}.{key}", file))
            self._add_named(self._row(-1, title, "module", file), [own], file or "<string>")

    def _add_locals(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_flags & _OPTIMIZED:  # any other frame's names are a module's or a class's
            view = frame.f_locals
            self._kept.append(view)
            self._seen.add(id(view))
            title = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "()")
            self._add_named(self._row(-1, title + "()", "call", code.co_filename), [dict(view)], code.co_filename)

    def _walk_the_rest(self) -> None:
        """What no name leads to is either kept by native code, or garbage in a cycle."""
        seen = self._seen
        rest = [each for each in self._everything if id(each) not in seen]
        del self._everything[:]  # the others are all kept by now
        inner = Counter(map(id, gc.get_referents(*rest)))
        rest.append([])
        counts = list(map(sys.getrefcount, rest))
        ours = counts[-1]
        held = list(compress(rest, [count - ours > inner[id(each)] for each, count in zip(rest, counts)]))  # noqa: B905
        for registry, label in _registries([each for each in held if type(each) is list]):
            self._add(-1, label, [registry], "")
        for label, objects in ((_NATIVE, held), (_GARBAGE, rest)):
            self._add(self._row(-1, label, "", ""), "[*]", objects, "")
            self._spread()

    def _spread(self, levels: int | None = None) -> None:
        while self._queue and levels != 0:
            for _ in range(len(self._queue)):
                self._look_into(*self._queue.popleft())
            levels = levels and levels - 1

    def _look_into(self, number: int, layout: Layout, objects: list[Any]) -> None:
        if layout.is_class:
            for each in objects:
                members = _namespace(each)
                self._seen.update(map(id, gc.get_referents(members)))
                self._add_named(number, gc.get_referents(members), self._files.get(_text(members, "__module__"), ""))
            return
        if type(objects[0]) is FunctionType:
            self._look_into_functions(number, objects)
            return
        if layout.namespace_of is not None:
            namespaces = [each for each in _gather(layout.namespace_of, objects) if type(each) is dict]
            self._kept.append(namespaces)
            self._seen.update(map(id, namespaces))
            self.rows[number][4] += sum(map(dict.__sizeof__, filter(None, namespaces)))
            if layout.is_weak:
                self._ignore([value for namespace in namespaces for value in namespace.values()])
                return
            if "torch.Module" in layout.bases:  # these are its attributes too
                parts = [each.get(key, {}) for each in namespaces for key in ("_parameters", "_buffers", "_modules")]
                parts = [each for each in parts if _is_a(type(each), dict)]
                self._seen.update(map(id, parts))
                namespaces += parts
            self._add_named(number, namespaces, layout.file, are_instances=True)
        for name, field in layout.fields:
            self._add(number, "." + name, _gather(field.__get__, objects), layout.file)
        if layout.is_plain:
            return
        inside = [] if type(objects[0]) is dict else gc.get_referents(*objects)
        if layout.container is dict:  # the collector skips keys that are strings
            self._add(number, "[*]", list(chain.from_iterable(map(dict.keys, objects))), "")
            inside += chain.from_iterable(map(dict.values, objects))
        if _flags(type(objects[0])) & _IS_HEAP_TYPE:
            inside = list(compress(inside, map(is_not, inside, repeat(type(objects[0])))))
        self._add(number, "[*]" if layout.container else "", inside, "")

    def _look_into_functions(self, number: int, functions: list[FunctionType]) -> None:
        names: dict[tuple[str, str], list[Any]] = {}
        for function in functions:
            code, cells = function.__code__, function.__closure__
            if cells:
                self._seen.update(map(id, (cells, *cells)))
                for name, cell in zip(code.co_freevars, cells):  # noqa: B905
                    names.setdefault(("." + name, code.co_filename), []).extend(gc.get_referents(cell))
            defaults = function.__defaults__
            if defaults:
                self._seen.add(id(defaults))
                for name, value in zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1]):  # noqa: B905
                    names.setdefault((f"({name}=)", code.co_filename), []).append(value)
            for namespace in filter(None, (function.__kwdefaults__, function.__dict__)):
                self._seen.add(id(namespace))
                self._add_named(number, [namespace], code.co_filename)
        for (label, file), values in names.items():
            self._add(number, label, values, file)

    def _ignore(self, containers: list[Any]) -> None:
        self._seen.update(map(id, chain(containers, gc.get_referents(*containers))))

    def _add_named(self, parent: int, namespaces: list[Any], file: str, are_instances: bool = False) -> None:
        by_name: dict[str, list[Any]] = {}
        for namespace in namespaces:
            for name, value in dict.items(namespace):
                by_name.setdefault(name if type(name) is str else "", []).append(value)
        for name, values in by_name.items():
            # A module or a class may define a name that no function uses. One with many digits was made at run time.
            is_code = name in self._words or (not are_instances and sum(map(str.isdigit, name)) < _MANY_DIGITS)
            self._add(parent, "." + name if name.isidentifier() and is_code else ".*", values, file)

    def _add(self, parent: int, label: str, objects: list[Any], file: str) -> None:
        if len(objects) == 1 and id(objects[0]) in self._seen:
            return
        for group in filter(None, map(self._claim, _by_type(objects).values())):
            kind = type(group[0])
            if id(kind) in _FIXTURES:
                continue
            layout = self._layouts.get(id(kind)) or self._layouts.setdefault(id(kind), Layout(kind, self._files))
            by_title: dict[str, list[Any]] = {layout.name: group}
            if id(kind) in _SUSPENDED or layout.is_task or layout.is_timer:
                by_title = {}
                for each in group:
                    by_title.setdefault(_title(each, layout), []).append(each)
            for title, alike in by_title.items():
                self._count(parent, label, alike, file, layout, title)

    def _claim(self, objects: list[Any]) -> list[Any]:
        """Those that no path has reached before. All are of one type. Most of a census's time is spent here."""
        seen, own = self._seen, []
        kind = type(objects[0])
        is_small = id(kind) in _ATOMS and (not (kind is str or kind is bytes) or max(map(len, objects)) < _SMALL_BYTES)
        if len(objects) > _MANY and is_small:
            # A small one with hardly a reference but ours is not worth remembering.
            are_shared = list(map(_OUR_REFERENCES.__lt__, map(sys.getrefcount, objects)))
            own, objects = list(compress(objects, map(not_, are_shared))), list(compress(objects, are_shared))
        ids, before = list(map(id, objects)), len(seen)
        if not seen.isdisjoint(ids):
            objects = list(compress(objects, map(not_, map(seen.__contains__, ids))))
            ids = list(map(id, objects))
        seen.update(ids)
        if len(seen) - before < len(ids):
            objects = list(dict(zip(ids, objects)).values())  # noqa: B905
        return own + objects

    def _count(self, parent: int, label: str, objects: list[Any], file: str, layout: Layout, title: str) -> None:
        kind = type(objects[0])
        size, is_atom = sum(_gather(layout.size_of, objects)) + layout.header * len(objects), id(kind) in _ATOMS
        if layout.tensor:
            self._tensors = self._tensors or self._new_tensors(layout.tensor)
            size += self._tensors.storage_bytes(objects)
        elif "numpy.ndarray" in layout.bases:
            size += _borrowed_bytes(_namespace(layout.bases["numpy.ndarray"]), objects)
        self._kept.append(objects)
        is_function = kind is FunctionType or kind is BuiltinFunctionType
        is_trifle = size < _TRIFLE_BYTES and (is_atom or (is_function and all(map(_is_plain, objects))))
        if is_trifle and parent >= 0:
            self.rows[parent][4] += size
            return
        number = self._row(parent, label, title, file, is_linked=bool(layout.file))
        row = self.rows[number]
        row[3] += len(objects)
        row[4] += size
        row[5] += sum(map(layout.container.__len__, objects)) if layout.container else 0
        row[7], facts = id(objects[0]) if row[3] == 1 else 0, row[8]
        if layout.opaque and not layout.tensor:
            facts["opaque"] = layout.opaque
        if title.startswith(("task ", "timer ")):
            facts["classic"] = title.partition(" ")[0] + "s"
        if layout.may_be_bounded or layout.container is deque:
            for bound in filter(None, _gather(partial(_bound, layout), objects)):
                facts["bound"] = list(map(sum, zip(facts.get("bound", (0, 0)), bound)))  # noqa: B905
        stacks = list(filter(None, self._origins(objects))) if self._origins else []
        if stacks:
            common = Counter(stacks[-_MOST_TRACED:]).most_common(_MOST_ORIGINS)
            share = len(stacks) / min(len(stacks), _MOST_TRACED) / len(objects)
            facts.setdefault("origins", []).extend((stack, count * share * size) for stack, count in common)
        nodes, saved = self._tensors.graph(objects) if layout.tensor else (0, 0)
        if nodes:
            graph = self.rows[self._row(number, "", "autograd graph", "")]
            graph[3:5] = graph[3] + nodes, graph[4] + saved
            graph[8].update(classic="autograd graph", opaque=self._files["torch"])
        if not is_atom:
            self._queue.append((number, layout, objects))

    def _row(self, parent: int, label: str, title: str, file: str, is_linked: bool = False) -> int:
        number = self._numbers.get((parent, label, title))
        if number is None:
            number = self._folded(parent, label, title, is_linked)
            if number is None:
                number = len(self.rows)
                self.rows.append([parent, label, title, 0, 0, 0, file, 0, {}])
                self._depths.append(self._depths[parent] + 1 if parent >= 0 else 0)
            self._numbers[parent, label, title] = number
        return number

    def _folded(self, parent: int, label: str, title: str, is_linked: bool) -> int | None:
        """The links of a list and the nodes of a tree are one row, however deep they lie."""
        if parent >= 0 and (self._depths[parent] >= _DEEPEST or len(self.rows) >= _MOST_ROWS):
            return parent
        earlier = parent
        while is_linked and earlier >= 0:
            row = self.rows[earlier]
            if row[1] == label and row[2] == title and label.startswith("."):
                return earlier
            earlier = row[0]
        return None


def _by_type(objects: list[Any]) -> dict[int, list[Any]]:
    if not objects or not any(map(is_not, map(type, objects), repeat(type(objects[0])))):
        return {id(type(objects[0])): objects} if objects else {}
    kinds = list(map(id, map(type, objects)))
    groups: dict[int, list[Any]] = {kind: [] for kind in set(kinds)}
    for kind, each in zip(kinds, objects):  # noqa: B905
        groups[kind].append(each)
    return groups


def _gather(slot: Callable[[Any], Any], objects: list[Any]) -> list[Any]:
    """What the slot gives for each object that has it."""
    found: list[Any] = []
    remaining = iter(objects)
    while True:
        try:
            found.extend(map(slot, remaining))
            return found
        except Exception:
            continue


def _title(each: Any, layout: Layout) -> str:
    """A task goes by its coroutine, and a timer by its callback."""
    if id(type(each)) in _SUSPENDED:
        return f"suspended {getattr(each, _SUSPENDED[id(type(each))] + '_code').co_name}()"
    inside = gc.get_referents(each)
    for part in inside:
        if layout.is_task and type(part) is CoroutineType:
            return f"{'finished ' * (part.cr_frame is None)}task {part.cr_code.co_name}()"
        if layout.is_timer and (type(part) is FunctionType or type(part) is BuiltinFunctionType):
            return f"timer for {part.__name__}()"
        if type(part) is MethodType or type(part) is partial:
            inside.append(part.__func__ if type(part) is MethodType else part.func)
    return str(layout.name)


def _bound(layout: Layout, each: Any) -> tuple[float, float] | None:
    """How much it has, or 0 where only its container tells, and how much it may have."""
    if layout.container is deque:
        most = vars(deque)["maxlen"].__get__(each)
        return (deque.__len__(each), most) if most else None
    if "functools._lru_cache_wrapper" in layout.bases:
        told = each.cache_info()
        return (told.currsize, told.maxsize) if told.maxsize else None
    fields = list(dict.items(layout.namespace_of(each))) if layout.namespace_of else []
    fields += [(name, value) for name, slot in layout.fields for value in _gather(slot.__get__, [each])]
    numbers = {
        name.rpartition("__")[2].replace("_", "").lower(): value
        for name, value in fields
        if (type(value) is int or type(value) is float) and 0 < value < sys.maxsize
    }
    most = next(filter(None, map(numbers.get, _BOUNDS)), None)
    return (numbers.get("currsize", 0), most) if most else None


def _borrowed_bytes(members: Any, arrays: list[Any]) -> int:
    """Of those whose data is an extension's, which tells no size."""
    bases = map(members["base"].__get__, arrays)
    owners = {id(base): each for each, base in zip(arrays, bases) if _qualname(type(base)) == "PyCapsule"}  # noqa: B905
    return sum(map(members["nbytes"].__get__, owners.values()))


def _registries(lists: list[list[Any]]) -> Iterable[tuple[list[Any], str]]:
    """Which of these the interpreter keeps for a function of its own. That is the one which the function adds to."""
    posix, codecs = sys.modules["posix"], sys.modules["_codecs"]
    probes: dict[str, Any] = {"codecs.register": partial(int), "os.register_at_fork": partial(int)}
    codecs.register(probes["codecs.register"])
    hooks = dict.fromkeys(("before", "after_in_parent", "after_in_child"), probes["os.register_at_fork"])
    posix.register_at_fork(**hooks)
    return [(each, f"<{name}>") for each in lists for name, probe in probes.items() if each and each[-1] is probe]


def _is_plain(function: Any) -> bool:
    if type(function) is BuiltinFunctionType:
        return function.__self__ is None or type(function.__self__) is ModuleType
    return not (function.__closure__ or function.__defaults__ or function.__kwdefaults__ or function.__dict__)


def _is_imported(value: Any, module: str, is_strict: bool) -> bool:
    """Whether it is a class or a function that another module defines."""
    if is_strict and _text(_namespace(type(value)), "__module__").partition(".")[0] not in (
        "",
        "collections",
        module.partition(".")[0],
    ):
        return True
    if type(value) is FunctionType:
        return type(value.__module__) is str and value.__module__ != module
    return _is_a(type(value), type) and _text(_namespace(value), "__module__") not in (module, "")


def _frame_of(suspended: Any) -> FrameType | None:
    frame: FrameType | None = getattr(suspended, _SUSPENDED[id(type(suspended))] + "_frame")
    return frame


def _outermost_first(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]
