import atexit
import multiprocessing
import os
import sys
import threading

bars_lock = multiprocessing.RLock()
stopping = threading.Event()


def watch_bars():
    while not stopping.wait(0.01):
        with bars_lock:
            pass


def draw_and_die():
    with bars_lock:
        os._exit(0)


def stop_monitor():
    stopping.set()
    if "--fixed" not in sys.argv:
        monitor.join()


child = multiprocessing.Process(target=draw_and_die)
child.start()
child.join()
monitor = threading.Thread(target=watch_bars, daemon=True)
monitor.start()
atexit.register(stop_monitor)
monitor.join(0.2)
