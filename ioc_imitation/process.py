"""What every executable does around its work."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .errors import IocError

ENDING_SIGNALS = tuple(each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP"))

# A program that imports the library may have handlers in native code, which Python could not put back.
_owns_signals = ContextVar("owns_signals", default=False)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """In an executable, put off the signals that would end it until this short block is over."""
    caught: list[int] = []
    held = ENDING_SIGNALS if _owns_signals.get() else ()
    before = {number: signal.signal(number, lambda came, _: caught.append(came)) for number in held}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for came in caught:
            signal.raise_signal(came)


def exit_status(work: Callable[[], object]) -> int:
    """Run the work, print the cause of a failure without a traceback, and return the exit status."""
    # The matrices are small: BLAS threads cost more to start and to wake than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    owned = _owns_signals.set(threading.current_thread() is threading.main_thread())
    try:
        work()
    except IocError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        _owns_signals.reset(owned)
    return 0
