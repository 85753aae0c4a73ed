"""A folder of programs that the user names is checked before anything is started from it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from app.lab.errors import LabError
from app.lab.gates import GATES_OF_1_36, gates_asked_for
from app.lab.programs import PROGRAMS, find_programs, minor_version


def printing(version):
    return f"#!/bin/sh\necho Kubernetes {version}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    def folder(version="v1.37.0-rc.1", changed=()):
        for name, text in (dict.fromkeys(PROGRAMS, printing(version)) | dict(changed)).items():
            if text:
                (tmp_path / name).write_text(text)
                (tmp_path / name).chmod(0o755)
        return tmp_path

    monkeypatch.setenv("BERTH_PROGRAMS", str(tmp_path))
    return folder


def test_a_release_that_cannot_be_fetched_can_be_named(folder):
    named = folder()
    assert (find_programs(), minor_version(named)) == (named, 37)


@pytest.mark.parametrize(
    ("version", "changed", "cause"),
    [
        ("v1.34.3", {"etcd": None, "kubectl": None}, "which lacks etcd, kubectl"),
        ("v1.34.3", {"etcd": "for another machine"}, "etcd cannot be run"),
        ("v1.34.3", {"kubectl": "#!/bin/sh\necho no libc >&2; exit 3"}, "status 3: 'no libc"),
        ("v1.34.3", {"kube-scheduler": printing("v1.36.0")}, "kube-apiserver 1.34, kube-scheduler 1.36"),
        ("v0.0.0-master", {}, "states no version of Kubernetes, but 'Kubernetes v0.0.0-master"),
        ("v1.28.9", {}, "needs 1.29 or later"),
    ],
)
def test_a_bad_folder_is_refused_with_the_cause(folder, version, changed, cause):
    folder(version, changed)
    with pytest.raises(LabError, match=cause):
        find_programs()


def test_later_gates_are_on_only_if_asked_for(folder, monkeypatch):
    monkeypatch.delenv("BERTH_DEFAULT_GATES", raising=False)
    assert gates_asked_for(programs := folder("v1.34.3")) == ()
    monkeypatch.setenv("BERTH_DEFAULT_GATES", "1.36")
    assert gates_asked_for(programs) == GATES_OF_1_36


@pytest.mark.parametrize(
    ("version", "release", "cause"), [("v1.34.3", "1.35", "can only be"), ("v1.29.0", "1.36", "or later")]
)
def test_gates_that_cannot_be_had_are_refused(folder, monkeypatch, version, release, cause):
    monkeypatch.setenv("BERTH_DEFAULT_GATES", release)
    with pytest.raises(LabError, match=cause):
        gates_asked_for(folder(version))


def test_the_suite_stops_at_once_with_one_line(tmp_path):
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "--collect-only", __file__],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"BERTH_PROGRAMS": str(tmp_path / "absent")},
        capture_output=True,
        text=True,
    )
    (line,) = (ran.stdout + ran.stderr).strip().splitlines()
    assert f"BERTH_PROGRAMS names {tmp_path / 'absent'}, which is no folder" in line
    assert ran.returncode == pytest.ExitCode.USAGE_ERROR
