"""Finds etcd and the programs of Kubernetes, fetching them from conda-forge once."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from app.kube.releases import minor_of
from app.lab.errors import LabError

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
DEFAULT_KUBERNETES_VERSION = "1.34"
_OLDEST_MINOR = 29


def find_programs() -> Path:
    """The folder that holds all of PROGRAMS: BERTH_PROGRAMS, or else one in the user's cache."""
    if named := os.environ.get("BERTH_PROGRAMS"):
        return _checked(Path(named).expanduser().resolve())

    version = os.environ.get("BERTH_KUBERNETES_VERSION") or DEFAULT_KUBERNETES_VERSION
    if not all(part.isdecimal() for part in version.split(".")):
        raise LabError(f"BERTH_KUBERNETES_VERSION must look like 1.34 or 1.34.3, not {version!r}")
    return from_conda_forge(
        f"kubernetes-{version}", "etcd", f"kubernetes-server {version}.*", f"kubernetes-client {version}.*"
    )


def minor_version(programs: Path) -> int:
    """Without starting a control plane."""
    return _minor_version_of(programs / "kube-apiserver")


@cache
def _checked(folder: Path) -> Path:
    """Says what is wrong at once, where every test would otherwise fail by itself."""
    named = f"BERTH_PROGRAMS names {folder}"
    if not folder.is_dir():
        raise LabError(f"{named}, which is no folder. It must hold {', '.join(PROGRAMS)}")
    if missing := [name for name in PROGRAMS if not (folder / name).is_file()]:
        raise LabError(f"{named}, which lacks {', '.join(missing)}")
    _printed_by(folder / "etcd", "--version")
    _printed_by(folder / "kubectl", "version", "--client")
    minors = {name: _minor_version_of(folder / name) for name in PROGRAMS if name.startswith("kube-")}
    if len(set(minors.values())) > 1:
        each = ", ".join(f"{name} 1.{minor}" for name, minor in minors.items())
        raise LabError(f"{named}, whose programs are of different releases: {each}")
    if (minor := minor_version(folder)) < _OLDEST_MINOR:
        raise LabError(f"{named}, which has Kubernetes 1.{minor}. Berth needs 1.{_OLDEST_MINOR} or later")
    return folder


@cache
def _minor_version_of(program: Path) -> int:
    """It prints "Kubernetes v1.34.3"."""
    printed = _printed_by(program, "--version")
    if not (minor := minor_of(printed.removeprefix("Kubernetes "))):
        raise LabError(f"{program} states no version of Kubernetes, but {printed[:200]!r}")
    return minor


def _printed_by(program: Path, *arguments: str) -> str:
    try:
        ran = subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=60
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LabError(f"{program} cannot be run: {error}") from error
    if ran.returncode:
        raise LabError(f"{program} ended with status {ran.returncode}: {ran.stderr[:200]!r}")
    return ran.stdout


def from_conda_forge(name: str, *specs: str, cache: Path | None = None) -> Path:
    """The folder of these packages' programs, in the user's cache unless another is given."""
    kept = Path(cache or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kube-berth"
    prefix = kept / name
    complete = prefix / ".complete"
    if not complete.exists():
        kept.mkdir(parents=True, exist_ok=True)
        with (kept / "fetch.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted fetch left
                _fetch(specs, prefix)
                complete.touch()
    return prefix / "bin"


def _fetch(specs: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise LabError("fetching Kubernetes needs the demo extra: pip install 'kube-berth[demo]'") from error

    async def solve_and_install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        megabytes = sum(record.size or 0 for record in records) // 1_000_000
        print(f"Installing {len(records)} packages ({megabytes} MB) in {prefix}", file=sys.stderr)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())

    print(f"Fetching {', '.join(specs)} from conda-forge (first run only)", file=sys.stderr)
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no narrower base
        hint = f"\nSet BERTH_PROGRAMS to a folder that holds {', '.join(PROGRAMS)}." * (
            "postgresql" not in prefix.name
        )
        raise LabError(f"could not fetch {prefix.name} from conda-forge: {error}{hint}") from error
