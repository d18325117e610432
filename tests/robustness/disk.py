"""The variables of `disk.c`, for a process that has it preloaded."""

import ctypes
import os


def variable(name):
    return ctypes.c_long.in_dll(ctypes.CDLL(None), name)


def unsynced_flags():
    return (ctypes.c_bool * 1024).in_dll(ctypes.CDLL(None), "unsynced")


def unsynced_files():
    """The names of the open files that were written after their last sync."""
    descriptors = [number for number, flag in enumerate(unsynced_flags()) if flag]
    links = filter(os.path.exists, (f"/proc/self/fd/{number}" for number in descriptors))
    return {os.path.basename(os.readlink(link)) for link in links}
