"""Calls in a process of their own, which can run out of time, crash or print without harming the caller.

The child leads a process group, which is killed whole when it ends, when the caller is interrupted, or
when the caller dies. Its time limit is an alarm with the default action, which stops native code too.
"""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

START_UP = 120.0
"""Seconds for a child's imports, which do not count against a call."""

_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve(sys.argv[1])"


def pack(calls: Sequence[Callable[[], Any]], timeout: float) -> bytes:
    return cloudpickle.dumps((list(calls), timeout))


def run_apart(packed: bytes, stop: threading.Event | None = None) -> tuple[list[Any], int]:
    """Make the packed calls in order. Return the results of those that ended, and the child's exit status."""
    with tempfile.TemporaryDirectory(prefix="ioc-imitation-") as name:
        folder = Path(name)
        (folder / "calls").write_bytes(packed)
        with subprocess.Popen(
            [sys.executable, "-c", _CHILD, name, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            start_new_session=True,
        ) as child:
            try:
                while child.returncode is None and not (stop and stop.is_set()):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(0.2)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
        return [pickle.loads(each.read_bytes()) for each in sorted(folder.glob("result-*"))], child.returncode


def _serve(name: str) -> None:
    def end_with_the_caller() -> None:
        os.read(0, 1)  # returns once the caller's end of the pipe is closed
        shutil.rmtree(name, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_the_caller, daemon=True).start()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, START_UP)
    calls, timeout = pickle.loads(Path(name, "calls").read_bytes())
    for number, call in enumerate(calls):
        signal.setitimer(signal.ITIMER_REAL, timeout)
        Path(name, "partial").write_bytes(pickle.dumps(call()))
        Path(name, "partial").rename(Path(name, f"result-{number:06}"))
    os._exit(0)
