"""The object that a test drives."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pytest

from .clock import Clock
from .config import USER, Config, plugin_name
from .model import Model
from .process import Process, describe, is_plugin_failure
from .store import Store
from .telegram import Message, Telegram
from .webhook import Webhook

# pytest then shows a failure at the test's own line.
__tracebackhide__ = True

T = TypeVar("T")
POLL_S = 0.01


@dataclass
class Exchange:
    """What the bot has sent, to any chat, during one step of a test."""

    messages: list[Message]
    reactions: list[str]
    # As in `lanegate why`. Only `say` and `press` have one.
    outcome: str | None = None

    @property
    def texts(self) -> list[str]:
        return [message.text for message in self.messages]


class Gateway:
    """The real binary, between a stand-in for Telegram and a scripted model.

    Each step returns once nothing more is due: messages have their outcomes, timers have fired and sends are delivered.
    """

    def __init__(self, home: Path) -> None:
        self.home = home
        self.timeout = 20.0
        self.allow_failures = False
        self.clock = Clock(home / "clock", self._step)
        self._process = Process(home, self.clock.file)
        self.env = self._process.env
        self._store = Store(home)
        self._servers = ExitStack()
        self._telegram = Telegram()
        self._servers.callback(self._telegram.close)
        self.model = Model()
        self._servers.callback(self.model.close)
        self._config = Config(self._telegram.url, self.model.url)
        self._reported_failures = 0
        self._awaited_ids: set[int] = set()

    def load(self, folder: str | Path) -> None:
        """Enables the plugin in a folder. The first one is the plugin under test."""
        self._check_is_stopped("load")
        folder = Path(folder).resolve()
        name = plugin_name(folder)
        (self.home / "plugins").mkdir(exist_ok=True)
        (self.home / "plugins" / name).symlink_to(folder)
        self._config.enable(name)

    def configure(self, toml: str = "", /, **config: object) -> None:
        """Merges TOML into config.toml, and the keywords into what the plugin reads with `ctx.get_config`."""
        self._check_is_stopped("configure")
        self._config.add_toml(toml)
        if config:
            self._config.add_plugin_settings({"config": config})

    def webhook(self, name: str) -> Webhook:
        """Starts a receiver, and configures it as the plugin's webhook of this name."""
        self._check_is_stopped("webhook")
        webhook = Webhook()
        self._servers.callback(webhook.close)
        self._config.add_plugin_settings({"webhooks": {name: {"url": webhook.url}}})
        return webhook

    def say(self, text: str, *, user: int = USER, chat: int | None = None, thread: int | None = None) -> Exchange:
        """Writes to the bot in the user's DM, or in `chat`. A group's id is negative."""
        if not text.strip():
            raise ValueError("Telegram has no blank messages")
        return self._receive(lambda: self._telegram.write(text, user, chat or user, thread, self.clock.now()))

    def press(self, label: str, *, user: int = USER) -> Exchange:
        """Presses a button of the latest message that has one with this label."""
        shown = [message for message in self.messages if not message.is_deleted]
        offering = [message for message in shown if label in message.buttons]
        if not offering:
            labels = [button for message in shown for button in message.buttons]
            pytest.fail(f"no message has the button {label!r}; the buttons are {labels}")
        return self._receive(lambda: self._telegram.press(offering[-1], label, user, self.clock.now()))

    def start(self) -> Exchange:
        """Starts the gateway, unless it is running."""
        return self._step(self._start)

    def stop(self, *, crash: bool = False) -> Exchange:
        """Stops the gateway with SIGTERM, or with SIGKILL for a crash."""
        return self._step(lambda: self._process.stop(self.timeout, crash))

    def restart(self, *, crash: bool = False) -> Exchange:
        def stop_and_start() -> None:
            self._process.stop(self.timeout, crash)
            self._start()

        return self._step(stop_and_start)

    def settle(self) -> Exchange:
        """Waits until nothing more is due."""
        return self.start()

    def wait_for(self, text: str) -> Message:
        """Returns the first message that contains `text`, and that no earlier `wait_for` has returned."""

        def find() -> Message | None:
            fresh = (message for message in self.messages if message.id not in self._awaited_ids)
            return next((message for message in fresh if text in message.text), None)

        self._start()
        message = self._wait(find, lambda: f"a message with {text!r}, among {[each.text for each in self.messages]}")
        self._awaited_ids.add(message.id)
        return message

    def wait_until(self, condition: Callable[[], T | None]) -> T:
        """Returns the first true result of `condition`."""
        self._start()
        return self._wait(condition, lambda: "the condition")

    def cli(self, *arguments: str) -> str:
        """Runs `lanegate` with these arguments in the gateway's home, and returns its output."""
        self._write_config()
        result = self._process.run(arguments, self.timeout)
        if result.returncode != 0:
            command = " ".join(["lanegate", *arguments])
            pytest.fail(f"`{command}` has exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result.stdout

    @property
    def messages(self) -> list[Message]:
        """All that the bot has sent."""
        return list(self._telegram.messages)

    @property
    def log(self) -> str:
        return "\n".join(describe(record) for record in self._process.records())

    @property
    def failures(self) -> list[str]:
        """The plugins' failures, with their tracebacks. Each fails the test, unless `allow_failures` is set."""
        return [describe(record) for record in self._process.records() if is_plugin_failure(record)]

    def close(self) -> None:
        with self._servers:
            # An orderly stop lets observers finish, so that their failures count too.
            self.stop()

    def _check_is_stopped(self, method: str) -> None:
        if self._process.is_started:
            raise RuntimeError(f"call gateway.{method}() before the gateway starts, or after gateway.stop()")

    def _write_config(self) -> None:
        (self.home / "config.toml").write_text(self._config.to_toml(), "utf-8")

    def _start(self) -> None:
        if self._process.is_started:
            return
        self._write_config()
        earlier = len(self._process.records())
        self._process.start()

        def is_running() -> bool:
            records = self._process.records()[earlier:]
            return any("agent" in record and record["message"].endswith("is running") for record in records)

        self._wait(is_running, lambda: "the gateway to start")

    def _receive(self, queue_update: Callable[[], None]) -> Exchange:
        # What the plugin sends at startup is no answer to this message.
        self.start()
        earlier = self._store.latest_message()

        def deliver() -> None:
            queue_update()
            self._wait(lambda: self._store.latest_message() > earlier, lambda: "the gateway to accept the message")

        exchange = self._step(deliver)
        exchange.outcome = self._store.outcome(self._store.latest_message())
        return exchange

    def _step(self, action: Callable[[], None]) -> Exchange:
        telegram = self._telegram
        earlier_messages, earlier_reactions = len(telegram.messages), len(telegram.reactions)
        action()
        if self._process.is_started:
            self._wait(lambda: not self._unfinished(), lambda: ", ".join(self._unfinished()))
        self._report_failures()
        return Exchange(telegram.messages[earlier_messages:], telegram.reactions[earlier_reactions:])

    def _unfinished(self) -> list[str]:
        return self._store.unfinished(self.clock.now())

    def _wait(self, condition: Callable[[], T | None], subject: Callable[[], str]) -> T:
        deadline = time.monotonic() + self.timeout
        while not (result := condition()):
            self._report_failures()
            if self._process.exit_code is not None:
                last_lines = "\n".join(self.log.split("\n")[-10:])
                pytest.fail(f"the gateway has exited with {self._process.exit_code}:\n{last_lines}")
            if time.monotonic() > deadline:
                pytest.fail(f"waited {self.timeout} s for {subject()}")
            time.sleep(POLL_S)
        return result

    def _report_failures(self) -> None:
        new = self.failures[self._reported_failures :]
        self._reported_failures += len(new)
        if new and not self.allow_failures:
            pytest.fail("a plugin has failed:\n" + "\n".join(new))
