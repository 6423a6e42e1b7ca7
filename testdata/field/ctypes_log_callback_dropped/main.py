import atexit
import ctypes
import gc
import sys

library = ctypes.CDLL("./libclient.so")
Logger = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class Client:
    def __init__(self):
        logger = Logger(lambda text: print(text))
        library.client_set_log(logger)
        if "--fixed" in sys.argv:
            self.logger = logger

    def close(self):
        library.client_close()


client = Client()
atexit.register(client.close)
gc.collect()
history = [str(n) * 9 for n in range(5000)]
