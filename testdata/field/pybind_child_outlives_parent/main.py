import sys

storage = __import__("storage_fixed" if "--fixed" in sys.argv else "storage")
connection = storage.Connection()
statement = storage.Statement(connection)
