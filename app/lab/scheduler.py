"""A stock kube-scheduler as a child process."""

from pathlib import Path

import yaml

from app.lab.objects import Json
from app.lab.process import Process

DEFAULT_SCHEDULER: Json = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
}


class Scheduler(Process):
    """Runs `configuration`, changed only to reach the lab, to start without an election and to go fast."""

    def __init__(self, programs: Path, configuration: Json, kubeconfig: Path, log_file: Path) -> None:
        local = {
            "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
        }
        file = log_file.with_suffix(".yaml")
        file.write_text(yaml.safe_dump(configuration | local))
        super().__init__([programs / "kube-scheduler", f"--config={file}", "--secure-port=0"], log_file)

    def start(self) -> None:
        """Returns once it has accepted its configuration. Pods made before it has synced simply wait."""
        started = "Starting Kubernetes Scheduler"
        earlier = self.log(10**9).count(started)
        self.spawn()
        self.wait_for(lambda: self.log(10**9).count(started) > earlier, "kube-scheduler to start")
