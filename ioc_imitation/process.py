"""What every executable does around its work."""

import os
import sys
from collections.abc import Callable

from .errors import IocError


def exit_status(work: Callable[[], object]) -> int:
    """Run the work, print the cause of a failure without a traceback, and return the exit status."""
    # The matrices are small: BLAS threads cost more to start and to wake than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        work()
    except IocError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    return 0
