import queue
import threading


def serve(requests):
    while True:
        requests.get().put("committed")


class Store:
    def __init__(self):
        self.requests, self.answers = queue.Queue(), queue.Queue()
        threading.Thread(target=serve, args=(self.requests,), daemon=True).start()

    def close(self):
        if self.requests:
            self.requests.put(self.answers)
            self.answers.get()
            self.requests = None

    def __del__(self):
        self.close()
