"""Daemon threads are still inside C extensions when the interpreter finalises."""
import atexit
import concurrent.futures
import ctypes
import decimal
import hashlib
import threading
import time
import zlib

BLOCK = bytes(range(256)) * 256


def churn(started):
    started.set()
    while True:
        hashlib.sha256(zlib.compress(BLOCK)).digest()
        time.sleep(0.005)


def root(n):
    return decimal.Decimal(n).sqrt()


for _ in range(3):
    event = threading.Event()
    threading.Thread(target=churn, args=(event,), daemon=True).start()
    event.wait()
threading.Thread(target=ctypes.CDLL(None).pause, daemon=True).start()
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    print(sum(pool.map(root, range(100))))
atexit.register(print, "finalising")
