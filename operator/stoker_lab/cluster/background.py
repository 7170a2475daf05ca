"""Run a function in a daemon thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def run_in_background[T](function: Callable[[], T]) -> Future[T]:
    """Start `function` in a daemon thread, and return its future.

    Unlike an executor's threads, a daemon thread does not make Ctrl-C wait for a download.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
