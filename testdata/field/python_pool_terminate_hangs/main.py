import multiprocessing
import os
import signal
import sys
import time


def evaluate():
    with multiprocessing.Pool(1) as pool:
        worker = pool.apply(os.getpid)
        time.sleep(0.2)
        if "--fixed" not in sys.argv:
            os.kill(worker, signal.SIGKILL)  # Stands in for the kernel, short of memory.
            time.sleep(0.2)


evaluate()
