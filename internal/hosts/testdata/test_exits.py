"""A pytest suite. Its second test leaves a thread behind that never stops."""
import threading


def test_sums():
    worker = threading.Thread(target=sum, args=([1, 2],))
    worker.start()
    worker.join()


def wait_for_work():
    threading.Event().wait()


def test_leaves_a_thread():
    threading.Thread(target=wait_for_work).start()
