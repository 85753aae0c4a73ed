"""The alerts and the dashboard's queries, as Prometheus's own promtool reads them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

MONITORING = Path(__file__).parents[2] / "manifests" / "monitoring"
ALERTS = MONITORING / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# A sample a minute, judged at minute 90.
ZERO, ONE, RISING = "0+0x90", "1+0x90", "0+1x90"
JUST_NOW, UNTIL_JUST_NOW = "0+0x89 1", "1+0x89 0"
GATED, PENDING = 'berth_gated_pods{queue="a"}', 'berth_pending_pods{queue="a"}'
ALLOCATED = 'berth_queue_allocated{queue="a",resource="nvidia.com/gpu"}'
SHARE = 'berth_queue_share{queue="a",resource="nvidia.com/gpu"}'
DEFICIT = 'berth_deficit{resource="cpu"}'


def labelled(metric, label, **values):
    return {f'berth_{metric}{{{label}="{value}"}}': samples for value, samples in values.items()}


def problem(name):
    def nodes(kind, samples):
        return labelled("nodes_with_problems", "problem", **{kind: samples})

    return [nodes(name, ONE)], [nodes(name, JUST_NOW), nodes(name, ZERO) | nodes("doubt", ONE)]


def histogram(metric, labels, buckets):
    return {f'berth_{metric}_seconds_bucket{{{labels},le="{le}"}}': n for le, n in buckets.items()}


def verb(name, within_limit):
    return histogram("verb_duration", f'verb="{name}"', {0.25: within_limit, 1: RISING, "+Inf": RISING})


def waits(within_limit):
    return histogram("wait_duration", 'queue="a"', {14400: within_limit, 43200: RISING, "+Inf": RISING})


CASES = {  # the histories in which it fires, and those in which it does not
    "BerthNobodyActs": (
        [labelled("acting", "pod", a=ZERO, b=ZERO), {"up": ONE}],
        [labelled("acting", "pod", a=ZERO, b=ONE), {"berth_acting": UNTIL_JUST_NOW}],
    ),
    "BerthCacheStale": (
        [labelled("ready", "pod", a=ZERO, b=ONE), labelled("cache_stale", "kind", a=ZERO, b=ONE)],
        [{"berth_ready": UNTIL_JUST_NOW}, labelled("cache_stale", "kind", a=ZERO, b=ZERO)],
    ),
    "BerthHistoryDown": ([{"berth_history_up": ZERO}], [{"berth_history_up": UNTIL_JUST_NOW}]),
    "BerthDeficit": ([{DEFICIT: ONE}], [{DEFICIT: JUST_NOW}]),
    "BerthHandOverStuck": problem("stuck"),
    "BerthCardsUnreadable": problem("plugin"),
    "BerthDevicesUnhealthy": problem("unhealthy"),
    "BerthNodesRest": problem("resting"),
    "BerthDraPoolUnusable": problem("driver"),
    "BerthDraDeviceGivenTwice": problem("given twice"),
    "BerthSlowFilter": ([verb("filter", ZERO)], [verb("filter", RISING) | verb("bind", ZERO)]),
    "BerthBindsFail": (
        [labelled("binds_total", "result", refused=RISING, bound=ZERO)],
        [labelled("binds_total", "result", refused=n, bound=n) for n in (ZERO, RISING)],
    ),
    "BerthManyEvictions": (
        [labelled("evictions_total", "cause", reclaim="0+4x90", preemption="0+4x90")],
        [labelled("evictions_total", "cause", reclaim="0+4x90")],
    ),
    "BerthGangsEnded": (
        [labelled("evictions_total", "cause", short_gang=JUST_NOW)],
        [labelled("evictions_total", "cause", short_gang=ONE, reclaim=RISING)],
    ),
    "BerthAdmissionUnreadable": (
        [labelled("admission_reviews_total", "outcome", unreadable=RISING)],
        [labelled("admission_reviews_total", "outcome", unreadable="0+0x73 1+0x16", mutated=RISING)],
    ),
    "BerthGateStalled": (
        [{GATED: ONE, PENDING: ZERO}],
        [{GATED: ONE, ALLOCATED: ONE}, {GATED: ONE, PENDING: ONE}, {GATED: JUST_NOW}],
    ),
    "BerthQueueStarved": (
        [{SHARE: ONE, PENDING: ONE}],
        [{SHARE: ONE, PENDING: ONE, ALLOCATED: ONE}, {SHARE: ONE, PENDING: ZERO}, {PENDING: ONE}],
    ),
    "BerthLongWaits": ([waits(ZERO)], [waits(RISING)]),
}


def promtool(*arguments):
    program = shutil.which("promtool") or shutil.which("promtool", path=Path(sys.executable).parent)
    assert program, "promtool is needed; `make promtool` fetches it"
    result = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_rules_are_valid():
    assert f"{len(CASES)} rules found" in promtool("check", "rules", ALERTS)


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_when_it_should_and_only_then(alert, tmp_path):
    def case(history, fires):
        firing = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        expected = [{"labels": "{}", "value": fires}]
        return {
            "name": str(history),
            "interval": "1m",
            "input_series": [{"series": series, "values": values} for series, values in history.items()],
            "promql_expr_test": [{"expr": firing, "eval_time": "90m", "exp_samples": expected}],
        }

    loud, quiet = CASES[alert]
    tests = [case(history, 1) for history in loud] + [case(history, 0) for history in quiet]
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    assert "SUCCESS" in promtool("test", "rules", tmp_path / "test.yaml")


def test_the_dashboards_queries_are_valid_and_each_has_its_own_id(tmp_path):
    rules = [{"record": f"query_{at}", "expr": query} for at, query in enumerate(QUERIES)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in promtool("check", "rules", tmp_path / "rules.yaml")
    ids = [(panel["id"], target["refId"]) for panel in PANELS for target in panel["targets"]]
    assert len(set(ids)) == len(ids)


def test_the_alerts_name_label_values_that_berth_exposes(served):
    exposed = served.send("GET", "/metrics").data.decode()
    named = re.findall(r'\w+="[^"]*"', " ".join(rule["expr"] for rule in RULES.values()))
    assert named
    assert [label for label in named if label not in exposed] == []
