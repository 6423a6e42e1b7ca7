import ctypes
import sys
import weakref

sqlite = ctypes.CDLL("libsqlite3.so.0")


class Statement:
    def __init__(self, database, text):
        self.handle = ctypes.c_void_p()
        sqlite.sqlite3_prepare_v2(database.handle, text, -1, ctypes.byref(self.handle), None)
        self.finalizer = weakref.finalize(self, sqlite.sqlite3_finalize, self.handle)
        database.statements.append(self)


class Database:
    def __init__(self):
        self.handle, self.statements = ctypes.c_void_p(), []
        sqlite.sqlite3_open(b":memory:", ctypes.byref(self.handle))

    def close(self):
        for statement in self.statements:
            sqlite.sqlite3_finalize(statement.handle)
            if "--fixed" in sys.argv:
                statement.finalizer.detach()
        sqlite.sqlite3_close(self.handle)


database = Database()
Statement(database, b"select 1")
database.close()
