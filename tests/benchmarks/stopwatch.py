"""`stopwatch.py REPORT SECONDS COMMAND…` runs a command and writes down what it cost.

It is a process of its own, and a tiny one, as a child's peak memory starts at its parent's.
"""

import os
import signal
import sys
import time

_, report, limit, *command = sys.argv
started = time.perf_counter()
child = os.posix_spawn(command[0], command, os.environ)
signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(int(limit))
_, status, usage = os.wait4(child, 0)
cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - started
with open(report, "w") as file:
    print(status, cpu, wall, usage.ru_maxrss / 1024, file=file)
