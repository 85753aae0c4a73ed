"""Runs the shell blocks of a page of the manual, in order, as its reader would."""

import re
import subprocess
import sys
from pathlib import Path

from tests.e2e.programs import bare_environment

ROOT = Path(__file__).parents[2]


class Page:
    def __init__(self, name, stage, berth):
        self.blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / name).read_text(), re.M | re.S)
        lab = stage.lab
        self._prelude = (
            f'kubectl() {{ "{lab.programs}/kubectl" --cache-dir="{lab.folder}/kubectl" "$@"; }}\n'
            f'berth() {{ "{sys.executable}" -m app "$@"; }}\n'
        )
        self._environment = bare_environment() | {
            "KUBECONFIG": str(lab.kubeconfig),
            "BERTH_URL": berth.url,
            "PYTHONPATH": str(ROOT),
            "COLUMNS": "200",
        }

    def run_next(self, folder=ROOT):
        """What the next block prints, on one line."""
        command = ["bash", "-ec", self._prelude + self.blocks.pop(0)]
        done = subprocess.run(command, capture_output=True, text=True, env=self._environment, cwd=folder)
        assert done.returncode == 0, done.stdout + done.stderr
        return " ".join(done.stdout.split())
