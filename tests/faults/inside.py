"""The part of the soak that runs in its kernels."""

import ctypes
import gc
import sys
import threading
import traceback
from contextlib import suppress

import numpy as np
import pandas as pd
from IPython import get_ipython

_WATCHED = ("frame", "rows", "large", "made", "answer")


def reset(namespace):
    # The latest error is kept for %debug, and with it whatever its run held.
    for name in ("last_exc", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    get_ipython().InteractiveTB.tb = None
    for name in _WATCHED:
        namespace.pop(name, None)
    namespace.update(frame=pd.DataFrame({"a": [1, 2, 3]}), rows=[1, 2, 3], large=np.ones(300_000))


def variables(namespace):
    return {name: (id(namespace[name]), repr(namespace[name])) for name in _WATCHED if name in namespace}


def threads():
    """Their names, less those that wait in anyio's pool."""
    frames, names = sys._current_frames(), []
    for thread in threading.enumerate():
        stack = [frame.f_code.co_name for frame, _ in traceback.walk_stack(frames.get(thread.ident))]
        if not (thread.name.startswith("AnyIO") and stack[:3] == ["wait", "get", "run"]):
            names.append(thread.name)
    return sorted(names)


def objects():
    gc.collect()
    with suppress(AttributeError):  # What glibc keeps after it was freed is no leak.
        ctypes.CDLL(None).malloc_trim(0)
    return len(gc.get_objects())
