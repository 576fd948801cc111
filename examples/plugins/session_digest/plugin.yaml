name: session_digest
version: 1.0.0
description: Sums up each conversation, in its own chat or thread, when it ends.
provides_hooks: [on_session_finalize]
