"""What an installed copy holds."""

import inspect
import re
import tomllib
from pathlib import Path

import pbf

ROOT = Path(__file__).parent.parent


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {"pbf": "pbf", "models": "pbf.models", "samplers": "pbf.samplers"}
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for folder, package in folders.items()
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert set(listed) == found


def test_every_public_name_loads():
    assert all(getattr(pbf, name) is not None for name in pbf.__all__)


def test_the_wide_benchmark_times_every_public_function():
    from benchmarks.wide import calls, inputs

    text = " ".join([*calls.CALLS, inspect.getsource(calls), inspect.getsource(inputs)])
    for module in (pbf, pbf.models):
        functions = [name for name in module.__all__ if inspect.isfunction(getattr(module, name))]
        assert [name for name in functions if not re.search(rf"\b{name}\b", text)] == []
