import atexit
import ctypes
import sys

library = ctypes.CDLL("./librouter.so")
library.router_start()
atexit.register(library.router_shutdown)


class Connection:
    def __init__(self):
        self.port, self.close = library.port_open(), library.port_close

    def __del__(self, careful="--fixed" in sys.argv, is_finalizing=sys.is_finalizing):
        if not (careful and is_finalizing()):
            self.close(self.port)


plc = Connection()
