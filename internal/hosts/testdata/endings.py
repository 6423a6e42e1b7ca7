"""Ways for a Python program to end badly, and some that only look like them. Usage: endings.py NAME"""
import atexit
import concurrent.futures
import ctypes
import multiprocessing
import multiprocessing.util
import os
import queue
import socket
import sys
import threading
import time

libc = ctypes.CDLL(None)
fork = multiprocessing.get_context("fork")


def start(function, **options):
    thread = threading.Thread(target=function, **options)
    thread.start()
    return thread


def heartbeat():
    while True:
        time.sleep(0.02)


def looping_thread():
    start(heartbeat, name="beat")
    sys.exit(0)


def counting_thread():
    def count():
        for _ in range(10**6):
            time.sleep(0.02)

    start(count)


def stuck_task():
    def consume():
        queue.Queue().get()

    concurrent.futures.ThreadPoolExecutor(2).submit(consume)


def lock_of_a_daemon():
    lock = threading.Lock()

    def refresh():
        with lock:
            time.sleep(1000)

    class Cache:
        def __del__(self):
            lock.acquire()

    start(refresh, daemon=True)
    while not lock.locked():
        time.sleep(0.01)
    sys.cache = Cache()


def daemon_in_stdin():
    def read_commands():
        sys.stdin.buffer.read()

    os.dup2(os.pipe()[0], 0)
    start(read_commands, daemon=True)
    time.sleep(0.3)


def join_holding_the_gil():
    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def notify(_):
        heartbeat()

    def stop_notifier():
        # Unlike CDLL, PyDLL keeps the GIL during a call.
        ctypes.PyDLL(None).pthread_join(handle, None)

    handle = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(handle), None, notify, None)
    time.sleep(0.1)
    atexit.register(stop_notifier)


def pool_across_fork():
    def ask():
        pool.submit(print).result()

    pool = concurrent.futures.ThreadPoolExecutor(1, "helper")
    pool.submit(int).result()
    time.sleep(0.1)
    fork.Process(target=ask).start()


def idle_worker():
    start(heartbeat, daemon=True)
    worker = fork.Process(target=threading.Event().wait)
    worker.start()
    worker.join()


def serving_worker():
    def serve():
        socket.create_server(("127.0.0.1", 0)).accept()

    fork.Process(target=serve).start()


def serving_executor():
    requests = queue.Queue()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        pool.submit(requests.get)
        pool.submit(lambda: requests.put(socket.create_server(("127.0.0.1", 0)).accept()))


def lock_of_a_slow_worker():
    lock, taken = fork.Lock(), fork.Event()

    def work():
        with lock:
            taken.set()
            time.sleep(1000)

    def flush():
        with lock:
            pass

    fork.Process(target=work).start()
    taken.wait()
    atexit.register(flush)


def crash_in_worker_cleanup():
    def close_session():
        ctypes.string_at(0)

    fork.Process(target=lambda: multiprocessing.util.Finalize(None, close_session, exitpriority=0)).start()


def crash_while_awaited():
    def work():
        time.sleep(0.2)
        ctypes.string_at(0)

    start(work)


def steps():
    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)

    start(lambda: (threading.main_thread().join(), time.sleep(0.1)))
    atexit.register(time.sleep, 0.1)
    sys.slow = Slow()
    sys.exit(0)


globals()[sys.argv[1]]()
