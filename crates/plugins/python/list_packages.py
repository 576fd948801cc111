"""Prints the plugins that are installed as packages, as a JSON object of names and metadata folders."""

import sys

sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import signal  # noqa: E402
from importlib.metadata import distributions  # noqa: E402

# The gateway waits for this process, and the alarm ends it.
signal.alarm(20)

plugins: "dict[str, str]" = {}
for package in distributions():
    for entry_point in package.entry_points:
        if entry_point.group == "hermes_agent.plugins":
            plugins.setdefault(entry_point.name, str(getattr(package, "_path", "")))
print(json.dumps(plugins))
