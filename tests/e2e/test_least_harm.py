"""Whoever preempts, kube-scheduler or Berth, the same pods go, and only once."""

from app.lab.waiting import wait_until
from tests.unit.teams import gang, job, nodes, team


def test_one_gpu_costs_a_pod_of_one_and_not_of_six(stage):
    # kube-scheduler spares the oldest pods first, so its own choice is the large one.
    stage.add(*nodes(1), *job("small", 2, gpus=1, priorityClassName="low"))
    stage.wait_placed(2, 0)
    stage.run(*job("large", 1, gpus=6, priorityClassName="low"))
    stage.run(*job("high", 1, gpus=1, priorityClassName="high"))
    assert stage.bound() == {"large": 1, "small": 1, "high": 1}


def test_an_owner_takes_one_borrowed_gpu_and_not_its_own_pod_of_eight(stage):
    stage.add(*nodes(3), team("a", 16), team("b", 8), *job("own", 1, queue="a"))
    stage.wait_placed(1, 0)
    stage.add(*job("b", 16, gpus=1, queue="b"))
    stage.wait_placed(17, 0)
    stage.run(*job("high", 1, gpus=1, queue="a", priorityClassName="high"))
    assert stage.bound() == {"own": 1, "b": 15, "high": 1}


def test_max_grace_period_holds_when_a_lone_pod_preempts(stage, cluster):
    stage.add(*nodes(1), team("q", 8, maxGracePeriod="5s"))
    stage.run(*job("low", 1, queue="q", terminationGracePeriodSeconds=86_400))
    stage.kubelets.pause("n0")
    stage.add(*job("urgent", 1, queue="q", priorityClassName="high"))

    def grace():
        return cluster.get("Pod", "low-0")["metadata"].get("deletionGracePeriodSeconds")

    assert wait_until(grace, "the eviction") == 5


def test_a_gang_gets_its_victims_room_after_a_restart_although_its_nominations_were_cleared(
    stage, cluster, berth
):
    stage.add(*nodes(4), team("llm", 16), team("v", 16), *job("v", 32, gpus=1, queue="v"))
    stage.wait_placed(32, 0)
    for number in range(4):
        stage.kubelets.pause(f"n{number}")
    stage.add(*gang("llm", 2, queue="llm"))

    def nominations():
        return [cluster.get("Pod", f"llm-{n}")["status"].get("nominatedNodeName") for n in range(2)]

    def pods(leaving):
        return [pod for pod in cluster.items("Pod") if ("deletionTimestamp" in pod["metadata"]) == leaving]

    first, _ = wait_until(lambda: len(pods(True)) == 16 and all(found := nominations()) and found, "victims")
    berth.kill()
    cluster.create_all(job("again", 16, gpus=1, queue="v"))
    stage.kubelets.resume(first)
    wait_until(lambda: len(pods(True)) == 8, "one node's victims to go")
    for number in range(2):
        cluster.patch("Pod", f"llm-{number}", {"status": {"nominatedNodeName": None}}, "status")
    berth.start()
    stage.refuse(*job("probe", 1, gpus=1, queue="v"))  # by now its planner has run
    for number in range(4):
        stage.kubelets.resume(f"n{number}")
    cluster.wait_running("llm-0")
    assert len(pods(False)) == 16 + 2 + 16 + 1


def test_a_node_with_no_idle_gpu_is_not_said_to_lack_cpu(stage, berth):
    stage.add(*nodes(1))
    stage.run(*job("run", 1))
    stage.refuse(*job("next", 1))
    assert "not enough idle nvidia.com/gpu" in berth.explain("next-0")["summary"]
