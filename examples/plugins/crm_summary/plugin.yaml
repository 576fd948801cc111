name: crm_summary
version: 1.0.0
description: Sums up each conversation when it ends, in its own chat or thread and in a CRM.
provides_hooks: [on_session_finalize]
