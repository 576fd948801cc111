"""A pytest plugin. Its `gateway` fixture runs your plugin in the real gateway, with stand-ins for all around it."""

from .config import ADMIN, STRANGER, USER
from .fixture import gateway_fixture, pytest_collect_directory, pytest_runtest_makereport
from .gateway import Exchange, Gateway
from .model import ModelRequest
from .telegram import Message
from .webhook import Post, Webhook

__all__ = [
    "ADMIN",
    "STRANGER",
    "USER",
    "Exchange",
    "Gateway",
    "Message",
    "ModelRequest",
    "Post",
    "Webhook",
    "gateway_fixture",
    "pytest_collect_directory",
    "pytest_runtest_makereport",
]
