import multiprocessing
import sys


def copy_files(batches):
    print("giving up on", batches.get()[0])


def sync():
    batches = multiprocessing.Queue()
    if "--fixed" in sys.argv:
        batches.cancel_join_thread()
    worker = multiprocessing.Process(target=copy_files, args=(batches,))
    worker.start()
    for batch in range(100):
        batches.put([f"data/{batch}/{n}.bin" for n in range(200)])
    worker.join()


sync()
