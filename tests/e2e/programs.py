"""Running kubectl and berth as a user would, with nothing from the user's own environment."""

import os
import subprocess
import sys

from tests.e2e.forked_berth import run_forked


def kubectl(lab, *arguments, **run):
    command = [
        lab.programs / "kubectl",
        f"--kubeconfig={lab.kubeconfig}",
        f"--cache-dir={lab.folder / 'kubectl'}",
    ]
    return subprocess.run([*command, *arguments], stdout=subprocess.PIPE, **{"check": True} | run).stdout


def bare_environment():
    return {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "LANG": "C.UTF-8"}


def run_berth(*arguments, status=0, input="", afresh=False):
    """It is forked with its imports done. `afresh` takes a new interpreter, which costs seconds."""
    words, how = list(map(str, arguments)), {"env": bare_environment(), "input": input, "timeout": 200}
    if afresh:
        result = subprocess.run([sys.executable, "-m", "app", *words], capture_output=True, text=True, **how)
    else:
        result = run_forked(words, **how)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stdout + result.stderr
    return result
