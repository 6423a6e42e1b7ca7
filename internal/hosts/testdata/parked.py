"""Parks threads in stacks of many shapes, and has faulthandler dump them to a file.

Usage: parked.py DUMP abort|wait. A thread signals and parks on one line, so that line is the same whenever it is read.
"""
import faulthandler
import os
import sys
import threading

PASSWORD = "a value that no trace may hold"
arrived, gate = threading.Lock(), threading.Lock()
arrived.acquire()
gate.acquire()


def park(secret=PASSWORD):
    arrived.release(); gate.acquire()


def recurse(depth):
    return recurse(depth - 1) if depth else park()


def through_c(depth):
    return list(map(through_c, [depth - 1])) if depth else park()


def generate():
    yield 1
    yield park()


class Größe:
    def __init__(self):
        for _ in generate():
            pass


def 待つ():
    try:
        raise ValueError(PASSWORD)
    except ValueError:
        max(
            1,

            Größe(),
        )


class Subclass(threading.Thread):
    def run(self):
        vars(self)  # This gives the instance a real dictionary.
        park()


def start(thread):
    thread.start()
    arrived.acquire()


start(threading.Thread(target=recurse, args=(40,), name="a name of more than 15 bytes", daemon=True))
start(threading.Thread(target=through_c, args=(30,), name="deep", daemon=True))
start(threading.Thread(target=待つ, name="wide é待", daemon=True))
start(Subclass(name="subclass", daemon=True))
dump = open(sys.argv[1], "w")
end = os.abort if sys.argv[2] == "abort" else sys.stdin.buffer.raw.read
faulthandler.dump_traceback(dump); os.write(1, b"ready\n"); end()
