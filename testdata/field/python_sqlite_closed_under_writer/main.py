import sqlite3
import sys
import threading
import time

store = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
store.execute("create table activity(n)")
writing = threading.Event()


def events():
    yield (1,)
    writing.set()
    time.sleep(0.3)
    yield (2,)


def record_activity():
    store.executemany("insert into activity values (?)", events())


def close_store():
    if "--fixed" in sys.argv:
        writer.join()
    store.close()


writer = threading.Thread(target=record_activity)
writer.start()
writing.wait()
close_store()
writer.join()
