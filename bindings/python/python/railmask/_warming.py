"""Warms constraints on a spare thread, while the host reads the prompt."""

import os
import threading
from collections.abc import Sequence

from ._constraint import Constraint
from ._vocabulary import Vocabulary

_busy = threading.Lock()
if hasattr(os, "register_at_fork"):
    # A child has only the thread that forked, so no other may hold a lock of the engine's then.
    os.register_at_fork(before=_busy.acquire, after_in_parent=_busy.release, after_in_child=_busy.release)


def warm_in_background(constraints: Sequence[Constraint], vocabulary: Vocabulary) -> None:
    """There is one such thread at a time. While it is busy this does nothing, and guides compute what they need."""

    def warm() -> None:
        try:
            for constraint in constraints:
                constraint.warm(vocabulary)
        finally:
            _busy.release()

    if _busy.acquire(blocking=False):
        try:
            threading.Thread(target=warm, name="railmask-warm").start()
        except RuntimeError:
            # The process may start no more threads, or is exiting.
            _busy.release()
