"""A stand-in for the part of Telegram's Bot API that the gateway uses."""

from __future__ import annotations

import email
import email.policy
import itertools
import json
import threading
from dataclasses import dataclass, field
from datetime import datetime

from ..payloads import Json
from .markdown import from_html
from .server import Request, Response, Server

BOT = {"id": 1000, "is_bot": True, "first_name": "Bot", "username": "test_bot", "can_read_all_group_messages": True}


@dataclass
class Message:
    """A message from the bot, as the chat shows it now."""

    id: int
    chat: int
    thread: int | None
    text: str
    buttons: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    # The texts that edits have replaced, oldest first.
    edits: list[str] = field(default_factory=list)
    is_deleted: bool = False


class Telegram:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.reactions: list[str] = []
        self._keys: dict[int, list[Json]] = {}
        self._forums: set[int] = set()
        self._updates: list[Json] = []
        self._ids = itertools.count(1)
        self._changed = threading.Condition()
        self._is_closed = False
        self._server = Server(self._answer)
        self.url = self._server.url

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._server.close()

    def write(self, text: str, user: int, chat: int, thread: int | None, now: datetime) -> None:
        if thread is not None:
            self._forums.add(chat)
        message = {**self._envelope(next(self._ids), chat, thread, now), "from": _person(user), "text": text}
        if text.startswith("/"):
            message["entities"] = [{"type": "bot_command", "offset": 0, "length": len(text.split()[0])}]
        self._queue({"message": message})

    def press(self, message: Message, label: str, user: int, now: datetime) -> None:
        keys = self._keys[message.id]
        shown = {
            **self._envelope(message.id, message.chat, message.thread, now),
            "from": BOT,
            "text": message.text,
            "reply_markup": {"inline_keyboard": [keys]},
        }
        data = keys[message.buttons.index(label)]["callback_data"]
        query = {"id": str(next(self._ids)), "from": _person(user), "message": shown, "data": data}
        self._queue({"callback_query": query})

    def _envelope(self, message_id: int, chat: int, thread: int | None, now: datetime) -> Json:
        place: Json = {"id": chat, "type": "private"}
        if chat < 0:
            place.update(type="supergroup", title=f"Group{-chat}", is_forum=chat in self._forums)
        envelope = {"message_id": message_id, "date": int(now.timestamp()), "chat": place}
        if thread is not None:
            envelope.update(message_thread_id=thread, is_topic_message=True)
        return envelope

    def _queue(self, update: Json) -> None:
        with self._changed:
            self._updates.append({"update_id": next(self._ids), **update})
            self._changed.notify_all()

    def _answer(self, request: Request) -> Response:
        method = request.path.rpartition("/")[2]
        parameters, files = _read_form(request)
        result: object = True
        with self._changed:
            if method == "getMe":
                result = BOT
            elif method == "getWebhookInfo":
                result = {"url": ""}
            elif method == "getUpdates":
                result = self._poll(parameters)
            elif method in ("sendMessage", "sendPhoto", "sendDocument"):
                result = {"message_id": self._post(parameters, files).id}
            elif method == "editMessageText":
                self._edit(parameters)
            elif method == "deleteMessage":
                self._find(parameters).is_deleted = True
            elif method == "setMessageReaction":
                self.reactions += [reaction["emoji"] for reaction in parameters["reaction"]]
        return Response.json({"ok": True, "result": result})

    def _poll(self, parameters: Json) -> list[Json]:
        # An update stays until it is confirmed, so one that a crash has cut off comes again.
        self._updates = [update for update in self._updates if update["update_id"] >= parameters.get("offset", 0)]
        self._changed.wait_for(lambda: self._updates or self._is_closed, parameters.get("timeout", 0))
        return list(self._updates)

    def _post(self, parameters: Json, files: dict[str, bytes]) -> Message:
        thread = parameters.get("message_thread_id")
        chat = int(parameters["chat_id"])
        message = Message(next(self._ids), chat, int(thread) if thread else None, _text(parameters), files=files)
        self._set_buttons(message, parameters)
        self.messages.append(message)
        return message

    def _edit(self, parameters: Json) -> None:
        message = self._find(parameters)
        text = _text(parameters)
        if text != message.text:
            message.edits.append(message.text)
            message.text = text
        self._set_buttons(message, parameters)

    def _set_buttons(self, message: Message, parameters: Json) -> None:
        rows = parameters.get("reply_markup", {}).get("inline_keyboard", [])
        self._keys[message.id] = [key for row in rows for key in row]
        message.buttons = [key["text"] for key in self._keys[message.id]]

    def _find(self, parameters: Json) -> Message:
        return next(message for message in self.messages if message.id == parameters["message_id"])


def _person(user: int) -> Json:
    return {"id": user, "is_bot": False, "first_name": f"User{user}"}


def _text(parameters: Json) -> str:
    text: str = parameters.get("text") or parameters.get("caption", "")
    return from_html(text) if parameters.get("parse_mode") == "HTML" else text


def _read_form(request: Request) -> tuple[Json, dict[str, bytes]]:
    """Returns a call's parameters, and the files that it uploads."""
    content_type = request.headers.get("content-type", "")
    if not content_type.startswith("multipart/"):
        return json.loads(request.body or "null") or {}, {}
    head = f"Content-Type: {content_type}\r\n\r\n".encode()
    parameters: Json = {}
    files = {}
    for part in email.message_from_bytes(head + request.body, policy=email.policy.HTTP).walk():
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            continue
        name = str(part.get_param("name", header="content-disposition"))
        if file_name := part.get_filename():
            files[file_name] = content
        else:
            parameters[name] = json.loads(content) if name == "reply_markup" else content.decode()
    return parameters, files
