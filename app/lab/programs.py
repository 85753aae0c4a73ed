"""Finds etcd and the programs of Kubernetes, fetching them from conda-forge once."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from app.lab.errors import LabError

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
DEFAULT_KUBERNETES_VERSION = "1.34"


def find_programs() -> Path:
    """The folder that holds all of PROGRAMS: BERTH_PROGRAMS, or else one in the user's cache."""
    if named := os.environ.get("BERTH_PROGRAMS"):
        folder = Path(named).expanduser().resolve()
        if missing := [name for name in PROGRAMS if not os.access(folder / name, os.X_OK)]:
            raise LabError(f"BERTH_PROGRAMS names {folder}, which lacks {', '.join(missing)}")
        return folder

    version = os.environ.get("BERTH_KUBERNETES_VERSION") or DEFAULT_KUBERNETES_VERSION
    if not all(part.isdecimal() for part in version.split(".")):
        raise LabError(f"BERTH_KUBERNETES_VERSION must look like 1.34 or 1.34.3, not {version!r}")
    return from_conda_forge(
        f"kubernetes-{version}", "etcd", f"kubernetes-server {version}.*", f"kubernetes-client {version}.*"
    )


def minor_version(programs: Path) -> int:
    """Without starting a control plane. The program prints "Kubernetes v1.34.3"."""
    printed = subprocess.run([programs / "kube-apiserver", "--version"], capture_output=True, check=True)
    return int(printed.stdout.split(b".")[1])


def from_conda_forge(name: str, *specs: str) -> Path:
    """The folder of these packages' programs, in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kube-berth"
    prefix = cache / name
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "fetch.lock").open("w") as lock:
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
        raise LabError(
            f"could not fetch {prefix.name} from conda-forge: {error}\n"
            f"Set BERTH_PROGRAMS to a folder that holds {', '.join(PROGRAMS)}."
        ) from error
