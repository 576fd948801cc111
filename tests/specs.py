"""Compares the requests that a test run recorded with the platforms' specifications. See docs/testing.md."""

from __future__ import annotations

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

Json = Any
NEWER_THAN_SLACKS_SPEC = {
    "apps.connections.open",
    "assistant.threads.setStatus",
    "chat.appendStream",
    "chat.startStream",
    "chat.stopStream",
    "files.completeUploadExternal",
    "files.getUploadURLExternal",
}
TELEGRAM_SCALARS = {"Integer": int, "String": str, "Boolean": bool, "InputFile": str}


def fits_telegram(spec: Json, kind: str, value: Json) -> bool:
    if kind.startswith("Array of "):
        inner = kind.removeprefix("Array of ")
        return isinstance(value, list) and all(fits_telegram(spec, inner, item) for item in value)
    if kind in TELEGRAM_SCALARS:
        return type(value) is TELEGRAM_SCALARS[kind]
    described = spec["types"][kind]
    if "subtypes" in described:
        return any(fits_telegram(spec, subtype, value) for subtype in described["subtypes"])
    return isinstance(value, dict) and not any(telegram_fields(spec, described, value))


def telegram_fields(spec: Json, described: Json, given: Json) -> Iterator[str]:
    fields = {field["name"]: field for field in described.get("fields", [])}
    yield from (f"lacks {name}" for name, field in fields.items() if field["required"] and name not in given)
    for name, value in given.items():
        if not any(fits_telegram(spec, kind, value) for kind in fields.get(name, {}).get("types", [])):
            yield f"{name} is unknown or malformed"


def telegram(spec: Json, method: str, given: Json) -> Iterator[str]:
    described = {name.lower(): it for name, it in spec["methods"].items()}.get(method.lower())
    yield from telegram_fields(spec, described, given) if described else ["is not in the specification"]


def discord(spec: Json, method: str, given: Json) -> Iterator[str]:
    verb, path = method.split()
    paths = {re.sub(r"{\w+}", "N", name): it for name, it in spec["paths"].items()}
    operation = paths.get(path, {}).get(verb.lower())
    if operation is None:
        yield "is not in the specification"
    elif "requestBody" in operation:
        # Beside its file, an upload has the same JSON.
        given = {key: value for key, value in given.items() if key != "files[0]"} if "files[0]" in given else given
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        validator = Draft202012Validator({**schema, "components": spec["components"]})
        yield from (error.message[:200] for error in validator.iter_errors(given))
    else:
        known = {parameter["name"] for parameter in operation.get("parameters", [])}
        yield from (f"{name} is unknown" for name in given if name not in known)


def slack(spec: Json, method: str, given: Json) -> Iterator[str]:
    operation = next(iter(spec["paths"].get(f"/{method}", {}).values()), None)
    if operation is None:
        yield "is not in the specification"
        return
    required = {it["name"]: it.get("required") for it in operation["parameters"] if it["name"] != "token"}
    yield from (f"lacks {name}" for name, is_required in required.items() if is_required and name not in given)
    yield from (f"{name} is unknown" for name in given if name not in required)


def main(calls: str, *spec_paths: str) -> int:
    checks = {"telegram": telegram, "discord": discord, "slack": slack}
    specs = {name: json.loads(Path(path).read_text()) for name, path in zip(checks, spec_paths)}
    # Discord's schemas allow any further key, which would let a misspelt one pass.
    for schema in specs["discord"]["components"]["schemas"].values():
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
    faults: dict[str, set[str]] = defaultdict(set)
    for call in map(json.loads, set(Path(calls).read_text().splitlines())):
        platform, method, given = call["platform"], call["method"], call["parameters"]
        if method not in NEWER_THAN_SLACKS_SPEC:
            faults[f"{platform} {method}"].update(checks[platform](specs[platform], method, given))
    for name, found in sorted(faults.items()):
        print(f"{name}: {'; '.join(sorted(found)) or 'ok'}")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
