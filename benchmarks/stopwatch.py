"""`stopwatch.py PROGRAM ARGUMENT...` runs the program, and prints its wall seconds and peak resident bytes.

The kernel starts a child's peak memory at its parent's size. The harness holds whole models, so commands are started
from this bare interpreter instead, which sets a floor of about 10 MB.
"""

import os
import sys
import time


def main(command: list[str]) -> int:
    discard_stdout = (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)
    start = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ, file_actions=[discard_stdout])
    _, status, usage = os.wait4(child, 0)
    print(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    exit_code = os.waitstatus_to_exitcode(status)
    if exit_code < 0:
        print(f"ended by signal {-exit_code}", file=sys.stderr)
    return int(exit_code != 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
