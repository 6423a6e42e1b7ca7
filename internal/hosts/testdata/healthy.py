"""Uses numpy, asyncio, concurrent.futures and multiprocessing, and leaves some of their threads to the interpreter."""
import asyncio
import concurrent.futures
import multiprocessing
import threading
import time

import numpy


def square(n):
    return float((numpy.ones((64, 64)) @ numpy.ones((64, 64))).sum()) * n


async def gather():
    return await asyncio.gather(*(asyncio.to_thread(square, n) for n in range(3)))


if __name__ == "__main__":
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(square, range(3)))
    with concurrent.futures.ProcessPoolExecutor(1) as processes:
        print(processes.submit(square, 2).result())
    print(asyncio.run(gather()))
    threads = concurrent.futures.ThreadPoolExecutor(2)
    print(threads.submit(square, 3).result())
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    threading.Thread(target=time.sleep, args=(0.2,)).start()
