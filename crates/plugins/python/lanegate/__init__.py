"""Types for Lanegate plugins. `lanegate.payloads` has every hook's arguments, and `lanegate.testing` a pytest fixture.

The gateway has this package built in, so a plugin can import it without installing it.
"""

from .context import Context
from .payloads import (
    AdmissionVerdict,
    CommandVerdict,
    DispatchVerdict,
    Entry,
    MessageEvent,
    Reply,
    Route,
    SendVerdict,
    Session,
    Source,
    ToolVerdict,
)

__all__ = [
    "AdmissionVerdict",
    "CommandVerdict",
    "Context",
    "DispatchVerdict",
    "Entry",
    "MessageEvent",
    "Reply",
    "Route",
    "SendVerdict",
    "Session",
    "Source",
    "ToolVerdict",
]
