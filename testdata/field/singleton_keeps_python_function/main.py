import atexit
import sys

import events

events.subscribe(lambda: print("event"))
if "--fixed" in sys.argv:
    atexit.register(events.subscribe, None)
