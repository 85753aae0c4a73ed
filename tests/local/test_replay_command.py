import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.model.documents import BadDocument
from app.simulate.replay.files import read_history
from app.simulate.replay.generated import generated_history
from app.simulate.replay.history import History, Job

JOBS = "submit,duration,gpus,queue\n0,1200,12,a\n10.5,50,8,007\n"
QUEUES = "queue,gpus\na,8\n007,8\n"
FILES = ("--jobs", "jobs.csv", "--queues", "queues.csv")


@pytest.fixture
def save(tmp_path, monkeypatch):
    def save(jobs=JOBS, queues=QUEUES):
        for name, text in (("jobs.csv", jobs), ("queues.csv", queues)):
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "jobs.csv", tmp_path / "queues.csv"

    monkeypatch.chdir(tmp_path)
    return save


def simulate(*flags, **more):
    return CliRunner().invoke(cli, ["simulate", *flags], **more)


@pytest.mark.parametrize(
    "saved",
    [
        JOBS,
        JOBS.replace("\n", "\r\n").encode("utf-8-sig"),
        JOBS.replace(",", "\t").encode("utf-16"),
        JOBS.replace(",", ";").replace(".", ",") + ";;;\n\n",
        JOBS.replace("1200", "1.20E+03"),
        'Our jobs\n"Queue","GPUs","user","Duration","Submit"\n"a","12","x, y","1200","0"\n007,8,,50,"10,5"\n',
    ],
)
def test_a_spreadsheets_file_reads_the_same(save, saved):
    assert read_history(*save(saved)) == History(
        [Job(0, 1200, 12, "a"), Job(10.5, 50, 8, "007")], {"a": 8, "007": 8}
    )


def test_three_decimals_are_no_thousands_if_their_column_shows_it(save):
    assert read_history(*save(JOBS + "1.234,1,1,a\n")).jobs[2].submit == 1.234


def test_a_limit_is_optional(save):
    jobs = "submit,duration,gpus,queue,limit\n0,1,1,a,600\n0,1,1,a,\n0,1,1,a\n"
    assert [job.limit for job in read_history(*save(jobs)).jobs] == [600, 0, 0]


def test_columns_that_mean_something_else_in_a_plain_list_do_no_harm(save):
    jobs = "job,submit,duration,gpus,queue,start,cpu,pods\nx,0,1,1,a,Monday,lots,?\nx,5,1,1,a,,,\n"
    history = read_history(*save(jobs))
    assert history.jobs == [Job(0, 1, 1, "a"), Job(5, 1, 1, "a")]
    assert "ignored: cpu, pods" in history.notes[0] and "line 2: start is 'Monday'" in history.notes[1]


def test_an_accent_is_the_same_however_it_is_composed(save):
    files = save(JOBS.replace("007", "e\u0301"), QUEUES.replace("007", "\xe9"))
    assert read_history(*files).jobs[1].team == "\xe9"


@pytest.mark.parametrize("name", ["#ml", "Total", "sum"])
def test_a_team_is_not_taken_for_a_comment_or_a_row_of_totals(save, name):
    files = save(f"queue,submit,duration,gpus\n{name},0,1,1\n# a comment\n", f"queue,gpus\n{name},8\n")
    assert read_history(*files) == History([Job(0, 1, 1, name)], {name: 8})


@pytest.mark.parametrize(
    ("jobs", "queues", "cause"),
    [
        (JOBS.replace("1200", '"1,200"'), QUEUES, "jobs.csv, line 2: duration is '1,200'"),
        (JOBS.replace("1200", "1.200"), QUEUES, "line 2: duration is '1.200'"),
        (JOBS.replace("1200", "1,200"), QUEUES, "line 2: 5 fields"),
        (JOBS.replace("1200", "-1"), QUEUES, "line 2: duration"),
        (JOBS.replace("1200", "nan"), QUEUES, "line 2: duration"),
        (JOBS.replace("10.5", "1700000000000"), QUEUES, "line 3: submit .* write seconds"),
        (JOBS.replace(",12,", ",17,"), QUEUES, "line 2: a job of 17 GPUs could never fit"),
        ("submit,duration,gpus,queue,limit\n0,1,1,a,9999999999\n", QUEUES, "line 2: limit .* at most"),
        ("submit,duration,gpus,queue,priority\n0,1,1,a,high\n", QUEUES, "line 2: priority is 'high'"),
        ("limit,submit,duration,gpus,queue,Limit\n", QUEUES, "the header has limit twice"),
        (JOBS.replace(",12,", ",0,"), QUEUES, "line 2: gpus is 0"),
        (JOBS.replace("007", "7"), QUEUES, "line 3: the queue '7' is not in"),
        (JOBS + "Total,1250,20,\n", QUEUES, "line 4: this is a row of totals"),
        (JOBS.replace("10.5", "#DIV/0!"), QUEUES, "line 3: submit is '#DIV/0!'"),
        ("", QUEUES, "jobs.csv is empty"),
        (JOBS.splitlines()[0], QUEUES, "lists no job"),
        (QUEUES, QUEUES, "line 1: the header lacks submit, duration"),
        (JOBS, "queue,gpus\n", "lists no queue"),
        (JOBS, QUEUES + "a,8\n", "queues.csv, line 4: the queue 'a' is listed twice"),
        (JOBS, QUEUES + "Total,16\n", "queues.csv, line 4: this is a row of totals"),
        (JOBS, QUEUES + ",16\n", "line 4: queue is empty"),
    ],
)
def test_or_gets_the_line_and_the_cause(save, jobs, queues, cause):
    with pytest.raises(BadDocument, match=cause):
        read_history(*save(jobs, queues))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (FILES[:2], "--jobs needs --queues"),
        (FILES[2:], "--queues needs --jobs"),
        (("--no-evictions",), "needs --jobs"),
        (("--jobs", "generated", *FILES[2:]), "has its own queues"),
        ((*FILES, "--pool-label", "rack"), "--pool-label needs --cluster"),
        (("--cluster", "cluster.yaml"), "--cluster needs --jobs"),
        (("--jobs", "generated", "--cluster", "cluster.yaml"), "has its own queues and nodes"),
        ((*FILES, "--seed", "0"), "--seed does not go with --jobs"),
        ((*FILES, "--yield-after", "4"), "--yield-after: '4' has no unit"),
        ((*FILES, "--reserve-after", "-1"), "negative"),
        ((*FILES, "--yield-after", "4h", "--no-evictions"), "no effect"),
        ((*FILES, "--log", "jobs.csv"), "would overwrite"),
        ((*FILES, "--log", "missing/log.csv"), "no folder"),
    ],
)
def test_flags_that_do_not_go_together(save, flags, cause):
    save()
    result = simulate(*flags)
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr


def test_json_and_the_log(save, tmp_path):
    save()
    result = simulate(*FILES, "--json", "--no-evictions", "--log", "log.csv", env={"BERTH_SEED": "1"})
    assert json.loads(result.stdout)["all_jobs"] == {
        "jobs": 2,
        "berth": 9.912,
        "alone": None,
        "first_fit": 9.912,
    }
    assert "replaying 2 jobs on 16 GPUs" in result.stderr
    assert (tmp_path / "log.csv").read_text() == "job,start,end,nodes\n0,0,1200,n0:8 n1:4\n1,1200,1250,n1:8\n"


def test_forecasts_are_logged_and_judged(save, tmp_path):
    rows = "0,3000,8,a,3600", "600,9000,8,a,", "1200,10,8,a,"  # nothing tells when the second will end
    save("\n".join(["submit,duration,gpus,queue,limit", *rows]), "queue,gpus\na,8\n")
    result = simulate(*FILES, "--forecast", "--json", "--log", "log.csv")
    assert (tmp_path / "log.csv").read_text().splitlines() == [
        "job,start,end,nodes,expected,latest",
        "0,0,3000,n0:8,,",
        "1,3000,12000,n0:8,3600,5220",
        "2,12000,12010,n0:8,,",
    ]
    assert json.loads(result.stdout)["forecasts"] == {
        "jobs": 2,
        "without_forecast": 1,
        "within_factor_of_two_percent": 50,
        "latest_held_percent": 50,
        "latest_over_wait": 1.93,
    }
    assert "within a factor of two: 50.0%" in simulate(*FILES, "--forecast").stdout


def test_a_teams_name_stays_text(save, tmp_path):
    name = "[/b]$\\x$:ok:\x1b[2J"
    save(JOBS.replace("007", name), QUEUES.replace("007", name))
    result = simulate(*FILES, "--no-evictions", "--plot", "delays.svg")
    shown = name.replace("\x1b", "\\x1b")
    assert result.exit_code == 0 and shown in (tmp_path / "delays.svg").read_text()
    assert any(shown in line and "worse off" in line for line in result.stdout.splitlines())


def test_the_log_is_the_same_with_any_hash_seed(save, tmp_path, pytestconfig):
    history = generated_history()
    assert all(job.gpus <= history.teams[job.team] for job in history.jobs)
    rows = (f"{job.submit // 100},{job.duration // 10},{job.gpus},{job.team}\n" for job in history.jobs[::16])
    save("submit,duration,gpus,queue\n" + "".join(rows), "queue,gpus\n" + ",4\n".join([*history.teams, ""]))
    for seed in "12":
        command = [sys.executable, "-m", "app", "simulate", *FILES, "--log", seed]
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(pytestconfig.rootpath)}
        subprocess.run(command, env=env, check=True, capture_output=True)
    assert (tmp_path / "1").read_text() == (tmp_path / "2").read_text()
