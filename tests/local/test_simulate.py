import json

import pytest

from app.model.documents import BadDocument
from app.simulate.generated import generated_trace
from app.simulate.simulator import churn, fill
from app.simulate.trace import Trace, TracePod, read_trace
from tests.e2e.programs import run_berth

NODES = "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,A10\nb,8000,1024,2,A100\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\np,1000,1,1,500,A10|T4\nq,2000,1,0,0,\n"


@pytest.fixture
def read(tmp_path):
    def save_and_read(pods):
        (tmp_path / "nodes.csv").write_text(NODES)
        (tmp_path / "pods.csv").write_bytes(pods.encode() if isinstance(pods, str) else pods)
        return read_trace(tmp_path / "nodes.csv", tmp_path / "pods.csv")

    return save_and_read


@pytest.mark.parametrize(
    "saved",
    [
        PODS,
        PODS.replace("2000", "2.0000E+03"),
        PODS.replace("\n", "\r\n").encode("utf-8-sig"),
        PODS.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + PODS.replace(",", ";"),
        "My trace,,,\n\n" + PODS.upper().replace(",500,", ',"500.0",') + ",,,,,\n",
    ],
)
def test_a_spreadsheets_file_reads_the_same(read, saved):
    assert read(saved).pods == [TracePod(1000, 1, 1, 500, ("A10", "T4")), TracePod(2000, 1, 0, 0)]


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (PODS.replace("2000", '"2,000"'), "line 3: cpu_milli"),
        (PODS.replace("2000", "2.000"), "line 3: cpu_milli"),
        (PODS.replace("500", "5000"), "line 2: gpu_milli"),
        (PODS.replace("num_gpu", "gpus"), "line 1: the header lacks num_gpu"),
        (PODS + "r,1\n", "line 4: 2 fields"),
    ],
)
def test_or_gets_the_line_and_the_cause(read, saved, cause):
    with pytest.raises(BadDocument, match=cause):
        read(saved)


@pytest.mark.parametrize("policy", ["fill", "fgd", "best-fit", "binpack", "spread"])
def test_pods_that_name_a_model_fill_just_that_model(read, policy):
    assert fill(read(PODS.replace("q,2000", "q,0")), policy, 0, 130, lambda _: None).allocation[130] == 50


@pytest.mark.parametrize(("run", "load"), [(fill, 130), (churn, 100)])
def test_fill_value_beats_best_fit(run, load):
    nodes, pods = generated_trace()
    ours, theirs = (
        run(Trace(nodes[::4], pods), name, 0, load, lambda _: None) for name in ("fill", "best-fit")
    )
    assert ours.allocation[load] > theirs.allocation[load]


def test_the_command_prints_json_and_draws(read, tmp_path):
    read(PODS)
    files = ["--nodes", tmp_path / "nodes.csv", "--pods", tmp_path / "pods.csv"]
    result = run_berth("simulate", *files, "--json", "--plot", tmp_path / "plot.png")
    assert json.loads(result.stdout)["allocation"].keys() == {"100", "130"}
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
