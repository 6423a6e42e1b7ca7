import sys

import store

db = store.Store()
if "--fixed" in sys.argv:
    db.close()
