import subprocess
import sys


class Controller:
    def __init__(self):
        script = "read command; exec seq 100000"
        self.process = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def exit(self):
        self.process.stdin.write(b"quit\n")
        if "--fixed" in sys.argv:
            self.process.communicate()
        self.process.wait()


Controller().exit()
