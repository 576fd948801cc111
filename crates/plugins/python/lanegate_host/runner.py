"""Runs callbacks side by side: sync ones on threads, async ones on one event loop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .channel import Channel
from .remote import CALL

# This covers every call that the gateway can send at once, and the abandoned ones, so no call waits for a thread.
MAX_THREADS = 1200
# A thread cannot be killed. When this many are still running after their calls were cancelled, the process restarts.
MAX_ABANDONED = 64
EXIT_TEMPORARY_FAILURE = 75


class SharedLoop(asyncio.SelectorEventLoop):
    """An event loop on which other threads can schedule work.

    Hermes runs gateway callbacks on its loop, so they expect to schedule tasks on it. Here they run on threads.
    """

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        if threading.current_thread() is threading.main_thread():
            return super().call_soon(callback, *args, context=context)
        return self.call_soon_threadsafe(callback, *args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        handle = super().call_at(when, callback, *args, context=context)
        if threading.current_thread() is not threading.main_thread():
            # Wake the loop, so that it sees the new timer.
            self.call_soon_threadsafe(lambda: None)
        return handle


def allow_asyncio_run_on_threads() -> None:
    """Lets `asyncio.run` work on a callback's thread, where the shared loop only appears to be running."""
    run = asyncio.run

    def run_on_own_loop(main: Any, **options: Any) -> Any:
        running = asyncio._get_running_loop()
        if not isinstance(running, SharedLoop) or threading.current_thread() is threading.main_thread():
            return run(main, **options)
        asyncio._set_running_loop(None)
        try:
            return run(main, **options)
        finally:
            asyncio._set_running_loop(running)

    asyncio.run = run_on_own_loop


def pass_calls_to_threads() -> None:
    """Makes each new thread inherit the current call.

    Otherwise a send hook that sends from a thread would be called for its own sends, without end.
    """
    start = threading.Thread.start

    def start_within_call(thread: threading.Thread) -> None:
        call = CALL.get()
        run = thread.run

        def run_within_call() -> None:
            CALL.set(call)
            run()

        thread.run = run_within_call  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_within_call  # type: ignore[method-assign,assignment]


class Runner:
    """Runs the plugin's callbacks, and answers each call unless the gateway has cancelled it."""

    def __init__(self, channel: Channel) -> None:
        self.loop = SharedLoop()
        self._channel = channel
        self._threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="hook")
        self._lock = threading.Lock()
        self._running: dict[int, Future[Any] | None] = {}
        self._abandoned: set[Future[Any]] = set()

    def start(self, call_id: int, work: Callable[[], Any], *, is_async: bool, sees_loop: bool) -> None:
        """Answers the call with the result of `work`, which is awaited if it is awaitable.

        With `sees_loop`, a sync callback finds the shared loop as the running one, as it would in Hermes.
        """
        context = contextvars.copy_context()
        with self._lock:
            self._running[call_id] = None
        if is_async:
            self._call(call_id, work, sees_loop=False)
        else:
            future = self._threads.submit(context.run, self._call, call_id, work, sees_loop)
            self._track(call_id, future, replace=False)

    def cancel(self, call_id: int) -> None:
        with self._lock:
            future = self._running.pop(call_id, None)
        if future and not future.cancel():
            self._abandoned = {other for other in self._abandoned if not other.done()} | {future}
            if len(self._abandoned) >= MAX_ABANDONED:
                print(f"{MAX_ABANDONED} callbacks are stuck past their deadlines; restarting", file=sys.stderr)
                os._exit(EXIT_TEMPORARY_FAILURE)

    def _call(self, call_id: int, work: Callable[[], Any], sees_loop: bool) -> None:
        try:
            asyncio._set_running_loop(self.loop if sees_loop else None)
            result = work()
        except BaseException as error:
            self._fail(call_id, error)
        else:
            if inspect.isawaitable(result):
                task = asyncio.run_coroutine_threadsafe(self._await(call_id, result), self.loop)
                self._track(call_id, task, replace=True)
            else:
                self._succeed(call_id, result)

    async def _await(self, call_id: int, work: Awaitable[Any]) -> None:
        try:
            self._succeed(call_id, await work)
        # Even SystemExit ends only this call.
        except BaseException as error:
            self._fail(call_id, error)

    def _track(self, call_id: int, future: Future[Any], replace: bool) -> None:
        """Records the future that cancels a call, unless the call has ended already."""
        with self._lock:
            if call_id in self._running and (replace or self._running[call_id] is None):
                self._running[call_id] = future

    def _end_call(self, call_id: int) -> bool:
        """Marks the call as over, and returns whether the gateway still wants its answer."""
        if call := CALL.get():
            call.is_over = True
        with self._lock:
            is_wanted = call_id in self._running
            self._running.pop(call_id, None)
        return is_wanted

    def _succeed(self, call_id: int, result: object) -> None:
        if self._end_call(call_id):
            self._channel.answer(call_id, result)

    def _fail(self, call_id: int, error: BaseException) -> None:
        if self._end_call(call_id):
            self._channel.refuse(call_id, describe(error))


def describe(error: BaseException) -> str:
    """The error on one line, and then its traceback without the host's own frames."""
    summary = traceback.format_exception_only(type(error), error)[-1].strip()
    parts = traceback.format_exception(type(error), error, error.__traceback__)
    plugin_parts = (part for part in parts if not part.startswith(('  File "<lanegate_host', '  File "<frozen')))
    return f"{summary}\n{''.join(plugin_parts).rstrip()}"
