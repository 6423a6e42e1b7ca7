import ctypes
import sys
from multiprocessing import shared_memory

owners = []


def attach(name):
    block = shared_memory.SharedMemory(name)
    if "--fixed" in sys.argv:
        owners.append(block)
    # As numpy.ndarray(buffer=...) does, this keeps the address and no export.
    return (ctypes.c_int * 16).from_address(ctypes.addressof(ctypes.c_char.from_buffer(block.buf)))


def total(samples):
    return sum(samples)


made = shared_memory.SharedMemory(create=True, size=64)
samples = attach(made.name)
made.unlink()
print(total(samples))
