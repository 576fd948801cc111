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

# Enough for every call that the gateway sends at once, and for the abandoned ones. So no call waits here.
MAX_THREADS = 1200
# A thread cannot be killed. When this many have outlived their calls, only a restart gets them back.
MAX_ABANDONED = 64


class SharedLoop(asyncio.SelectorEventLoop):
    """Hermes runs gateway callbacks on its loop, so they schedule tasks on it. Here they do that from threads."""

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        if threading.current_thread() is threading.main_thread():
            return super().call_soon(callback, *args, context=context)
        return self.call_soon_threadsafe(callback, *args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        handle = super().call_at(when, callback, *args, context=context)
        if threading.current_thread() is not threading.main_thread():
            self.call_soon_threadsafe(lambda: None)
        return handle


def allow_asyncio_run_on_threads() -> None:
    """A thread only seems to have the shared loop running, so `asyncio.run` may as well work there too."""
    run = asyncio.run

    def run_aside(main: Any, **options: Any) -> Any:
        seen = asyncio._get_running_loop()
        if not isinstance(seen, SharedLoop) or threading.current_thread() is threading.main_thread():
            return run(main, **options)
        asyncio._set_running_loop(None)
        try:
            return run(main, **options)
        finally:
            asyncio._set_running_loop(seen)

    asyncio.run = run_aside


def pass_calls_to_threads() -> None:
    """A send hook's thread must be known as the hook's, or the hook would see its own sends without end."""
    start = threading.Thread.start

    def start_within_call(thread: threading.Thread) -> None:
        call, run = CALL.get(), thread.run

        def run_within_call() -> None:
            CALL.set(call)
            run()

        thread.run = run_within_call  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_within_call  # type: ignore[method-assign,assignment]


class Runner:
    def __init__(self, channel: Channel) -> None:
        self.loop = SharedLoop()
        self._channel = channel
        self._threads = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="hook")
        self._lock = threading.Lock()
        self._running: dict[int, Future[Any] | None] = {}
        self._abandoned: set[Future[Any]] = set()

    def start(self, number: int, work: Callable[[], Any], *, is_async: bool, sees_loop: bool) -> None:
        """Answers call `number` with what `work` gives, awaited if need be."""
        context = contextvars.copy_context()
        with self._lock:
            self._running[number] = None
        if is_async:
            self._call(number, work, sees_loop=False)
        else:
            self._track(number, self._threads.submit(context.run, self._call, number, work, sees_loop), replace=False)

    def cancel(self, number: int) -> None:
        with self._lock:
            future = self._running.pop(number, None)
        if future and not future.cancel():
            self._abandoned = {other for other in self._abandoned if not other.done()} | {future}
            if len(self._abandoned) >= MAX_ABANDONED:
                print(f"{MAX_ABANDONED} callbacks are stuck past their deadlines; restarting", file=sys.stderr)
                os._exit(75)

    def _call(self, number: int, work: Callable[[], Any], sees_loop: bool) -> None:
        try:
            asyncio._set_running_loop(self.loop if sees_loop else None)
            result = work()
        except BaseException as error:
            self._fail(number, error)
        else:
            if inspect.isawaitable(result):
                task = asyncio.run_coroutine_threadsafe(self._await(number, result), self.loop)
                self._track(number, task, replace=True)
            else:
                self._succeed(number, result)

    async def _await(self, number: int, work: Awaitable[Any]) -> None:
        try:
            self._succeed(number, await work)
        # Even SystemExit ends only this call.
        except BaseException as error:
            self._fail(number, error)

    def _track(self, number: int, future: Future[Any], replace: bool) -> None:
        with self._lock:
            if number in self._running and (replace or self._running[number] is None):
                self._running[number] = future

    def _is_wanted(self, number: int) -> bool:
        if call := CALL.get():
            call.is_over = True
        with self._lock:
            return self._running.pop(number, self) is not self

    def _succeed(self, number: int, result: object) -> None:
        if self._is_wanted(number):
            self._channel.answer(number, result)

    def _fail(self, number: int, error: BaseException) -> None:
        if self._is_wanted(number):
            self._channel.refuse(number, describe(error))


def describe(error: BaseException) -> str:
    """The error on one line, and then its traceback without the host's own frames."""
    summary = traceback.format_exception_only(type(error), error)[-1].strip()
    parts = traceback.format_exception(type(error), error, error.__traceback__)
    theirs = (part for part in parts if not part.startswith(('  File "<lanegate_host', '  File "<frozen')))
    return f"{summary}\n{''.join(theirs).rstrip()}"
