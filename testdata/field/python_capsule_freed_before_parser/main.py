import sys

markup = __import__("markup_fixed" if "--fixed" in sys.argv else "markup")
api = markup.load_api()
parser = markup.new_parser(api)
