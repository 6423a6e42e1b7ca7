import sys

__import__("tables_fixed" if "--fixed" in sys.argv else "tables")
