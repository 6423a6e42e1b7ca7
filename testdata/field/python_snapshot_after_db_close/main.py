import sys

import store

database = store.open()
view = database.snapshot()
if "--fixed" in sys.argv:
    del view
database.close()
