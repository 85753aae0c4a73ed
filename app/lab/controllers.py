"""A stock kube-controller-manager as a child process."""

from collections.abc import Sequence
from pathlib import Path

from app.lab.process import Process


class Controllers(Process):
    """Runs only the controllers named, and opens no port. Objects made before it has synced simply wait."""

    def __init__(self, programs: Path, names: Sequence[str], kubeconfig: Path, log_file: Path) -> None:
        flags = [
            f"--kubeconfig={kubeconfig}",
            f"--controllers={','.join(names)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        super().__init__([programs / "kube-controller-manager", *flags], log_file)
