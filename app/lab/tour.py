"""The demo's tour. Each step acts on the real cluster and raises LabError unless it sees what it tells."""

from collections.abc import Callable
from dataclasses import dataclass

from app.builders import objects
from app.builders.batch_objects import QUEUE, a_gang, a_job, a_queue
from app.builders.objects import GPU, Json
from app.lab import dra_objects
from app.lab.berth import Berth
from app.lab.dra_cluster import serves_dra
from app.lab.errors import LabError
from app.lab.lab import Lab
from app.lab.narrator import Narrator
from app.lab.operator_objects import a_leader_worker_set
from app.lab.operators import leader_worker_sets
from app.lab.topology_objects import RACK, REQUIRED_TOPOLOGY, a_rack
from app.lab.waiting import wait_until
from app.model.crds import queue_crd


@dataclass(frozen=True)
class Tour:
    lab: Lab
    berth: Berth
    narrator: Narrator

    def run(self, pod: Json, on: str) -> str:
        """Creates the pod, sees it start on the node `on`, and returns the devices that it was given."""
        self.lab.cluster.create(pod)
        return self.see_start(pod["metadata"]["name"], on)

    def see_start(self, pod: str, on: str) -> str:
        node = self.lab.cluster.wait_running(pod)["spec"]["nodeName"]
        _expect(node == on, f"{pod} on {on}, but it runs on {node}")
        devices = " ".join(self.lab.kubelets.devices_of(pod))
        handed = f"; the plugin handed it device {devices.rstrip(':')}" if devices else ""
        self.narrator.outcome(f"{pod} runs on {node}{handed}")
        return devices

    def see_refused(self, pod: Json) -> None:
        self.lab.cluster.create(pod)
        self.lab.cluster.wait_refused(pod["metadata"]["name"])
        self.narrator.outcome(f"{pod['metadata']['name']} is Pending")

    def see_running(self, job: str, count: int) -> None:
        def running() -> int:
            pods = self.lab.cluster.items("Pod", fieldSelector="status.phase=Running")
            return sum(pod["metadata"]["name"].startswith(f"{job}-") for pod in pods)

        wait_until(lambda: running() == count, f"{count} running pods of {job}")
        self.narrator.outcome(f"{count} pods of {job} run")

    def see_node(self, name: str, condition: Callable[[Json], object], what: str) -> Json:
        return wait_until(lambda: view if condition(view := self.berth.node(name)) else None, what)

    def show_cards(self, *nodes: str) -> None:
        rows = [
            (node, card["id"], "{used} of {total}".format(**card["memory"]), ", ".join(card["pods"]))
            for node in nodes
            for card in self.berth.node(node)["cards"]
        ]
        self.narrator.table(("node", "card", "memory used", "pods"), rows)


def _add_nodes(tour: Tour) -> None:
    tour.narrator.say(
        "etcd, kube-apiserver and kube-scheduler are the real programs. The nodes, their kubelets and "
        "their GPUs are stand-ins. Berth tells each node's device plugin from what the node publishes."
    )
    nodes = [
        (objects.whole_node("whole-1", cards=8), "NVIDIA", "8 cards"),
        (objects.number_node("number-1", cards=4), "Volcano, number mode", "4 cards"),
        (objects.share_node("share-1"), "Volcano, share mode", "2 cards of 16000 units"),
        (objects.vgpu_node("vgpu-1"), "Volcano vGPU", "2 cards of 16000 units"),
    ]
    tour.lab.cluster.create_all(node for node, *_ in nodes)
    wait_until(lambda: len(tour.berth.nodes()) == len(nodes), "Berth to see the nodes")
    tour.narrator.table(("node", "plugin", "GPUs"), [(n["metadata"]["name"], *rest) for n, *rest in nodes])
    tour.narrator.say("A unit of card memory is 1 MiB, unless the plugin runs with a memory factor.")


def _place_whole_cards(tour: Tour) -> None:
    tour.narrator.say(f"pretrain asks for 8 {GPU}, and tune for 2 {objects.GPU_NUMBER}.")
    tour.run(objects.whole_pod("pretrain", cards=8), on="whole-1")
    cards = tour.run(objects.number_pod("tune", cards=2), on="number-1")
    _expect(len(set(cards.split(","))) == 2, f"two cards for tune, but it got {cards!r}")


def _share_cards(tour: Tour) -> None:
    tour.narrator.say("Two notebooks ask for 4000 units each. Berth packs them, so one card stays free.")
    cards = {tour.run(objects.share_pod(f"notebook-{x}", memory=4000), on="share-1") for x in "ab"}
    _expect(len(cards) == 1, f"both notebooks on one card, but they got {sorted(cards)}")

    tour.narrator.say("Two model servers ask for vGPUs of 10000 and 9000 units, too much for one card.")
    tour.run(objects.vgpu_pod("serve-a", memory=10_000), on="vgpu-1")
    tour.run(objects.vgpu_pod("serve-b", memory=9_000), on="vgpu-1")
    tour.see_node("vgpu-1", lambda node: _memory_used(node) == [9_000, 10_000], "one server on each card")
    tour.show_cards("share-1", "vgpu-1")


def _take_a_card_away(tour: Tour) -> None:
    tour.narrator.say("whole-1 now reports 7 cards, while pretrain holds 8. Berth shows the deficit:")
    tour.lab.cluster.offer("whole-1", {GPU: 7})
    short = tour.see_node(
        "whole-1", lambda n: n["resources"][GPU]["idle"] == -1 and n["problems"], "a deficit"
    )
    tour.narrator.quote("\n".join(short["problems"]))

    tour.narrator.say("The node still takes pods that need no GPU.")
    there = {"kubernetes.io/hostname": "whole-1"}
    tour.run(objects.a_pod("prepare", {"cpu": 4}, nodeSelector=there), on="whole-1")

    tour.narrator.say("The card comes back, and nothing needs a restart.")
    tour.lab.cluster.offer("whole-1", {GPU: 8})
    tour.see_node("whole-1", lambda node: not node["problems"], "the deficit to end")
    tour.narrator.outcome("whole-1 has no problems")


def _wait_for_room(tour: Tour) -> None:
    tour.narrator.say("serve-c asks for 12000 units. The node has 13000 free, but no single card does.")
    tour.see_refused(objects.vgpu_pod("serve-c", memory=12_000))
    tour.narrator.say("serve-b is deleted.")
    tour.lab.cluster.delete("Pod", "serve-b")
    tour.see_start("serve-c", on="vgpu-1")


def _explain_a_pending_pod(tour: Tour) -> None:
    tour.narrator.say("serve-d asks for 8000 units.")
    tour.see_refused(objects.vgpu_pod("serve-d", memory=8_000))
    explanation = tour.berth.explain("serve-d")
    _expect(not explanation["schedulable"], "serve-d to fit nowhere")
    _expect("default/serve-a" in str(explanation), "the explanation to name who holds the card")
    tour.narrator.say("GET /api/explain/default/serve-d says:")
    tour.narrator.quote(explanation["summary"])


def _start_a_gang(tour: Tour) -> None:
    tour.narrator.say("A gang of three pods asks for one card each. number-1 has two left, so none starts.")
    tour.lab.cluster.create_all(_ownerless(a_gang("gang", 3, objects.number_pod)))

    def reason() -> str:
        return next((g["message"] for g in tour.berth.get("/api/podgroups") if "fit" in g["message"]), "")

    tour.narrator.quote(wait_until(reason, "the gang to be short of room"))
    tour.see_running("gang", 0)
    tour.narrator.say("tune ends.")
    tour.lab.cluster.delete("Pod", "tune")
    tour.see_running("gang", 3)


def _keep_a_gang_in_a_rack(tour: Tour) -> None:
    cluster, (*rack_b, last) = tour.lab.cluster, a_rack("b", 3)
    tour.narrator.say(
        "Racks a and b join, with two idle nodes each. A gang needs three whole nodes, all in one rack."
    )
    cluster.create_all([*a_rack("a", 2), *rack_b])
    cluster.create_all(_ownerless(a_gang("llm", 3, cards=8, annotations={REQUIRED_TOPOLOGY: RACK})))

    def reason() -> str:
        messages = (group["message"] for group in tour.berth.get("/api/podgroups"))
        return next((message for message in messages if "has room for 2 of 3" in message), "")

    tour.narrator.quote(wait_until(reason, "the gang to fit in no rack"))
    tour.see_running("llm", 0)
    tour.narrator.say("Rack b gets a third node.")
    cluster.create(last)
    tour.see_running("llm", 3)
    nodes = sorted(cluster.wait_bound(f"llm-{number}") for number in range(3))
    _expect(nodes == ["b-0", "b-1", "b-2"], f"the gang in rack b, but it runs on {nodes}")
    tour.narrator.outcome(f"They are on {', '.join(nodes)}, and rack a is still whole")


def _serve_with_a_leader_worker_set(tour: Tour) -> None:
    cluster = tour.lab.cluster
    tour.narrator.say(
        "chat is a LeaderWorkerSet that declares no gang; a stand-in plays its operator. Each of its two "
        "groups needs two whole nodes, and a worker is made only once its leader is Ready. If each leader "
        "took one of rack a's two nodes, neither group would ever serve."
    )
    cluster.create(
        a_leader_worker_set("chat", objects.whole_pod("chat", cards=8), groups=2, leader_ready=True)
    )
    tour.see_running("chat", 2)
    pods = cluster.items("Pod", labelSelector=leader_worker_sets.NAME)
    serving = [pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName")]
    _expect(serving in (["chat-0", "chat-0-1"], ["chat-1", "chat-1-1"]), f"one whole group, not {serving}")
    tour.narrator.outcome(f"Berth bound {serving[0]}, and held the other node until {serving[1]} was made")
    other = "chat-1" if "chat-0" in serving else "chat-0"
    cluster.wait_refused(other)
    tour.narrator.say(f"The other leader, {other}, waits:")
    tour.narrator.quote(tour.berth.explain(other)["summary"])
    tour.narrator.say("chat is deleted.")
    cluster.delete(leader_worker_sets.LEADER_WORKER_SET, "chat")
    tour.see_running("chat", 0)


def _preempt(tour: Tour) -> None:
    tour.narrator.say(
        "notebook-c takes most of the free card. Then an urgent pod asks for 12000 units. kube-scheduler "
        "sees that much idle on the node and finds no victim, so Berth evicts the one pod that frees a card."
    )
    tour.run(objects.share_pod("notebook-c", memory=10_000), on="share-1")
    tour.lab.cluster.create(objects.a_priority_class("urgent", 1000))
    tour.run(objects.share_pod("urgent", memory=12_000, priorityClassName="urgent"), on="share-1")
    events = wait_until(
        lambda: tour.lab.cluster.items("Event", fieldSelector="reason=Preempting"), "an event"
    )
    tour.narrator.quote(events[0]["message"])
    tour.see_running("notebook", 2)


def _share_between_teams(tour: Tour) -> None:
    cluster, amd = tour.lab.cluster, "amd.com/gpu"
    cluster.create(queue_crd())
    cluster.wait_served(QUEUE)
    cluster.create_all(
        [a_queue("research", weight=3), a_queue("product"), objects.whole_node("pool-1", resource=amd)]
    )
    tour.narrator.say(
        "Queues research and product have weights 3 and 1. Product borrows all 8 cards of pool-1."
    )
    cluster.create_all(_ownerless(a_job("product", 8, queue="product", resource=amd)))
    tour.see_running("product", 8)
    tour.narrator.say("Research asks for 8 too, and takes its share back.")
    cluster.create_all(_ownerless(a_job("research", 8, queue="research", resource=amd)))
    tour.see_running("research", 6)
    tour.see_running("product", 2)


def _allocate_a_dra_device(tour: Tour) -> None:
    cluster = tour.lab.cluster
    tour.narrator.say(
        "dra-1 lists an H100 and an A100 in a ResourceSlice, as NVIDIA's DRA driver does. The pod infer "
        "has a ResourceClaim that selects compute capability 9, and Berth writes its allocation."
    )
    gpus = [dra_objects.nvidia_gpu("dra-1", 0), dra_objects.nvidia_gpu("dra-1", 1, model="H100")]
    selector = f"{dra_objects.attribute('cudaComputeCapability')}.major() == 9"
    wanted = dra_objects.a_resource_claim("hopper", dra_objects.a_request("gpu", selector))
    cluster.create_all([objects.a_node("dra-1"), dra_objects.a_slice("dra-1", gpus), wanted])
    cluster.create_all(dra_objects.driver_classes())
    tour.run(dra_objects.dra_pod("infer", resource_claims=["hopper"]), on="dra-1")
    results = dra_objects.results_of(cluster.get(dra_objects.RESOURCE_CLAIM, "hopper"))
    devices = [result["device"] for result in results]
    _expect(devices == ["gpu-1"], f"the H100 for infer, but it got {devices}")
    tour.narrator.outcome("Its ResourceClaim names gpu-1, the H100")


def _ownerless(pods: list[Json]) -> list[Json]:
    """Their Job does not exist, so the garbage collector would delete them."""
    for pod in pods:
        del pod["metadata"]["ownerReferences"]
    return pods


def _memory_used(node: Json) -> list[int]:
    return sorted(card["memory"]["used"] for card in node["cards"])


def _expect(seen: bool, what: str) -> None:
    if not seen:
        raise LabError(f"the tour expected {what}")


Step = tuple[str, Callable[[Tour], None]]

_STEPS: tuple[Step, ...] = (
    ("Four nodes, four kinds of device plugin", _add_nodes),
    ("Whole cards", _place_whole_cards),
    ("Shared cards", _share_cards),
    ("A card fails under a running pod", _take_a_card_away),
    ("A pod waits for room", _wait_for_room),
    ("Why is this pod Pending?", _explain_a_pending_pod),
    ("A gang starts whole or not at all", _start_a_gang),
    ("A gang stays in one rack", _keep_a_gang_in_a_rack),
    ("A LeaderWorkerSet needs no edit", _serve_with_a_leader_worker_set),
    ("Preemption frees a real card", _preempt),
    ("Two teams share a pool", _share_between_teams),
)


def steps_for(lab: Lab) -> list[Step]:
    dra = [("A GPU through Dynamic Resource Allocation", _allocate_a_dra_device)]
    return [*_STEPS, *(dra if serves_dra(lab.cluster) else ())]
