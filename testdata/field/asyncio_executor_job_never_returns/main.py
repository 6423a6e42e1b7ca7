import asyncio
import queue
import sys

typed = queue.Queue()


def wait_for_typing():
    return typed.get()


async def converse():
    pending = asyncio.get_running_loop().run_in_executor(None, wait_for_typing)
    await asyncio.sleep(0.1)
    pending.cancel()
    if "--fixed" in sys.argv:
        typed.put(None)


asyncio.run(converse())
