"""Running kubectl and berth as a user would, with nothing from the user's own environment."""

import os
import subprocess
import sys


def kubectl(lab, *arguments, **run):
    command = [
        lab.programs / "kubectl",
        f"--kubeconfig={lab.kubeconfig}",
        f"--cache-dir={lab.folder / 'kubectl'}",
    ]
    return subprocess.run([*command, *arguments], stdout=subprocess.PIPE, **{"check": True} | run).stdout


def bare_environment():
    return {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "LANG": "C.UTF-8"}


def run_berth(*arguments, status=0, **run):
    command = [sys.executable, "-m", "app", *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=bare_environment(), timeout=200, **run
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result
