"""stopwatch.py REPORT CMD...: runs CMD and writes its seconds, CPU seconds and peak MiB to REPORT.

A child's peak memory starts at that of the process that forked it, so the benchmark, which is
large, starts each contender through this one, which is small.
"""

import os
import sys
import time

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    with open(report, "w") as file:  # noqa: PTH123 - pathlib would make this process larger.
        print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=file)
    sys.exit(os.waitstatus_to_exitcode(status))
