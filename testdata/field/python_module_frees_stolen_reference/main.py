import sys

codec = __import__("codec_fixed" if "--fixed" in sys.argv else "codec")
print(codec.defaults)
