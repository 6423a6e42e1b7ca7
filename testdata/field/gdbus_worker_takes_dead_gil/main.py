import atexit
import sys

import bus

bus.call(print)
if "--fixed" in sys.argv:
    atexit.register(bus.drain)
