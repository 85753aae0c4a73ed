"""How the chart gives Berth a store for its history."""

import subprocess

import pytest

from tests.local.test_chart import containers, render, with_reused_values

__all__ = ["render", "with_reused_values"]


@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused values"])
def test_the_url_comes_from_a_secret_and_is_in_no_argument(render, with_reused_values, reused):
    chart = {"chart": with_reused_values} if reused else {}
    berth = containers(render(**chart, history={"secret": {"name": "db"}, "retention": "90d"}))[0]
    assert berth["env"] == [
        {"name": "BERTH_HISTORY", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}}
    ]
    assert [each for each in berth["args"] if "history" in each] == ["--history-retention=90d"]


@pytest.mark.parametrize(
    ("volume", "claim", "is_made"),
    [({"enabled": True}, "berth-history", True), ({"existingClaim": "ours"}, "ours", False)],
)
def test_one_replica_may_keep_a_file_on_a_volume(render, volume, claim, is_made):
    rendered = render(replicas=1, history={"volume": volume}, admission={"enabled": True})
    deployment, berth = rendered["Deployment", "berth"]["spec"], containers(rendered)[0]
    pod = deployment["template"]["spec"]
    assert "--history=sqlite:////var/lib/berth/history.db" in berth["args"]
    assert [mount["mountPath"] for mount in berth["volumeMounts"]] == [
        "/etc/berth/admission",
        "/var/lib/berth",
    ]
    assert {"name": "history", "persistentVolumeClaim": {"claimName": claim}} in pod["volumes"]
    assert (pod["securityContext"]["fsGroup"], deployment["strategy"]["rollingUpdate"]["maxSurge"]) == (
        65532,
        0,
    )
    assert (("PersistentVolumeClaim", claim) in rendered) is is_made


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"history": {"volume": {"enabled": True}}}, "set replicas=1"),
        ({"history": {"volume": {"enabled": True}}, "mode": "in-default-scheduler"}, "control plane's nodes"),
        ({"history": {"volume": {"enabled": True}, "secret": {"name": "db"}}, "replicas": 1}, "not both"),
        ({"history": {"retention": "a year"}}, "retention"),
    ],
)
def test_what_cannot_work_is_refused(render, capfd, values, words):
    with pytest.raises(subprocess.CalledProcessError):
        render(**values)
    assert words in capfd.readouterr().err
