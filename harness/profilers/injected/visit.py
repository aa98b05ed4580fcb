# What a Python that was running already is made to run, in a new thread: the census's hook, until the harness leaves.
import os
import sys
import time

NAMES = ("mailbox", "object_graph", "tensors", "hook_census")
loaded: "list[str]" = []


def visit(folder: str, token: int, longest_s: float) -> None:
    parting = "."
    try:
        os.symlink(".", f"{folder}/answers/{token}.arrived")  # so that no second thread does the same
    except OSError:
        return
    try:
        if "_harness_mailbox" in sys.modules:
            parting = "another run of the harness is looking into it"
            return
        import ctypes

        usleep, until = ctypes.CDLL(None).usleep, time.monotonic() + longest_s
        os.register_at_fork(after_in_child=leave)
        for name in NAMES:
            module = sys.modules[f"_harness_{name}"] = type(sys)(f"_harness_{name}")
            loaded.append(module.__name__)
            with open(f"{folder}/{module.__name__}.py", "rb") as file:
                exec(compile(file.read(), file.name, "exec"), vars(module))
            vars(module)["sleep"] = lambda seconds: usleep(int(seconds * 1e6))  # gevent may have replaced Python's
        mailbox, answer = sys.modules[loaded[0]], module.answerer(folder)
        mailbox.answer_while(lambda: os.path.exists(f"{folder}/stay") and time.monotonic() < until, folder, answer)
    except BaseException as error:
        parting = f"the hook failed with {type(error).__name__}"
    finally:
        leave()
        try:  # noqa: SIM105
            os.symlink(parting, f"{folder}/answers/{token}.left")
        except OSError:
            pass


def leave() -> None:
    while loaded:
        getattr(sys.modules.pop(loaded.pop(), None), "stop_tracing", int)()
