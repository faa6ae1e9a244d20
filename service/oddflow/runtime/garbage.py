"""Python's search for garbage stops every thread, for a time that grows with the objects that it looks at."""

import gc
from functools import cache

YOUNG_OBJECTS = 2000  # between searches; a request leaves about 80


@cache
def keep_pauses_short() -> None:
    """For a server that has loaded. What is there by now is never searched again, and the rest in small parts."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
