"""Runs calls that may never return, such as reading a file on a dead NFS mount.

Such a call cannot be cancelled. It gets a thread of its own, which is in no pool and does not hold up an exit.
Callers that want the same thing share one call, so a dead file costs one thread however often it is asked for.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_running: dict[Hashable, tuple[Future[Any], float]] = {}
_lock = threading.Lock()


async def call(key: Hashable, work: Callable[[], T], seconds: float) -> T:
    """Returns the result of `work`, or of the call with this key that is under way.

    Raises TimeoutError once that call is `seconds` old.
    """
    future, left = _join(key, work, seconds)
    async with asyncio.timeout(left):
        return await asyncio.wrap_future(future)


def call_sync(key: Hashable, work: Callable[[], T], seconds: float) -> T:
    """`call`, for code outside the event loop."""
    future, left = _join(key, work, seconds)
    return future.result(left)


def start_afresh() -> None:
    """Stops sharing the calls that are under way. One that hangs on a replaced mount never ends."""
    with _lock:
        _running.clear()


def _join(key: Hashable, work: Callable[[], T], seconds: float) -> tuple[Future[T], float]:
    with _lock:
        if key not in _running:
            future: Future[T] = Future()
            future.set_running_or_notify_cancel()  # So that no caller can cancel it for the others.
            threading.Thread(target=_run, args=(key, work, future), daemon=True).start()
            _running[key] = future, time.monotonic()
            return future, seconds
        future, started = _running[key]
    if (left := started + seconds - time.monotonic()) <= 0:
        raise TimeoutError
    return future, left


def _run(key: Hashable, work: Callable[[], T], future: Future[T]) -> None:
    result: Any = None
    error = None
    try:
        result = work()
    except BaseException as raised:
        error = raised
    with _lock:
        if key in _running and _running[key][0] is future:
            del _running[key]
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
