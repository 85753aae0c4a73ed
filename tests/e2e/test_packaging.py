"""What is shipped holds what it needs."""

import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(rattler=None, cryptography=None)
from app.cli.main import main
main()
"""


def berth_without_the_extra(*arguments):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_every_dependency_is_pinned_to_a_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): pin for name, pin in pins.items()}
    extras = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    for requirement in map(Requirement, PROJECT["dependencies"] + extras):
        if requirement.name != PROJECT["name"]:
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_manifests_name_this_versions_image():
    for path in ("chart/values.yaml", "second-scheduler.yaml"):
        assert f"image: kube-berth:{version('kube-berth')}\n" in (ROOT / "manifests" / path).read_text()


def test_scheduler_config_needs_no_extra():
    result = berth_without_the_extra("scheduler-config", "--url", "http://127.0.0.1:9999/")
    assert result.returncode == 0, result.stderr
    assert "urlPrefix: http://127.0.0.1:9999\n" in result.stdout


def test_scheduler_config_refuses_an_address_without_a_scheme():
    result = berth_without_the_extra("scheduler-config", "--url", "127.0.0.1:8888")
    assert (result.returncode, result.stdout) == (2, "")
    assert "--url" in result.stderr


def test_the_demo_names_the_extra_that_it_needs():
    result = berth_without_the_extra("demo", "--once")
    assert result.returncode == 1
    assert "[demo]" in result.stderr
    assert "Traceback" not in result.stderr
