"""What pytest sees of this package."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from .config import MANIFEST
from .gateway import Gateway

_GATEWAY = pytest.StashKey[Gateway]()


@pytest.fixture(name="gateway")
def gateway_fixture(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    """A real gateway in a temporary home. It has the plugin around the test's file, and starts on first use."""
    __tracebackhide__ = True
    gateway = Gateway(tmp_path_factory.mktemp("lanegate"))
    request.node.stash[_GATEWAY] = gateway
    try:
        for folder in request.path.parents:
            if (folder / MANIFEST).is_file():
                gateway.load(folder)
                break
        yield gateway
    finally:
        gateway.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows the gateway's log with any failure."""
    report = yield
    if report.failed and _GATEWAY in item.stash:
        report.sections.append(("The gateway's log", item.stash[_GATEWAY].log))
    return report


def pytest_collect_directory(path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Keeps pytest from importing a plugin as a package. It may need modules that only the gateway has."""
    return pytest.Dir.from_parent(parent, path=path) if (path / MANIFEST).is_file() else None
