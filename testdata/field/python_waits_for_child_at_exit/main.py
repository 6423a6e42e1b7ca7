import multiprocessing
import sys


def load_batches(tasks):
    for task in iter(tasks.get, None):
        print("loading", task, flush=True)


def train():
    tasks = multiprocessing.SimpleQueue()
    multiprocessing.Process(target=load_batches, args=(tasks,)).start()
    tasks.put("epoch 1")
    if "--fixed" in sys.argv:
        tasks.put(None)


train()
