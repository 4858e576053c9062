"""Ctrl-C that works while XLA runs.

Python raises `KeyboardInterrupt` only between bytecodes of the main thread, which may be inside
one compiled call for minutes. A signal also writes to the wake-up socket at once, from C.
"""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator

STATUS = 128 + signal.SIGINT
_GRACE_SECONDS = 1.0


@contextlib.contextmanager
def deadline() -> Iterator[None]:
    """After Ctrl-C, give the command a second to keep its work, and then end the process."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def watch() -> None:
        with reader:
            while received := reader.recv(64):
                if signal.SIGINT in received:
                    time.sleep(_GRACE_SECONDS)
                    os._exit(STATUS)

    threading.Thread(target=watch, name="jaxrl_tab-interrupt", daemon=True).start()
    previous = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(previous)
        writer.close()
