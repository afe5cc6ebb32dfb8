"""Run a command, and write its wall time, CPU time and peak memory to a file: launcher.py FILE COMMAND...

A child's peak memory starts at its parent's, so the parent is this small process and not the benchmark.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    began = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds, peak = time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with open(sys.argv[1], "w") as file:
        json.dump(
            {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_mb": peak / 1e6}, file
        )
    sys.exit(os.waitstatus_to_exitcode(status))
