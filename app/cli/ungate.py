"""`berth ungate`, for when no Berth is left to lift its gate."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, Annotated

from app.cli.names import no_such
from app.cli.options import fail, namespace_option, note, option
from app.cli.sources import Unanswered
from app.kube.errors import KubeError, Rejected
from app.kube.paths import segment
from app.model.pod import GATE, Pod, read_pod
from app.report.words import count, printable, some
from app.service.clock import now

if TYPE_CHECKING:
    from app.kube.client import Client
    from app.kube.pods import Pods

_AT_ONCE = 16


def ungate(
    namespace: Annotated[str | None, namespace_option()] = None,
    dry_run: Annotated[bool, option("--dry-run", "List the pods, and change nothing.")] = False,
    kubeconfig: Annotated[
        str | None,
        option("--kubeconfig", "Without it, KUBECONFIG or ~/.kube/config is used.", metavar="FILE"),
    ] = None,
    context: Annotated[
        str | None, option("--context", "The kubeconfig's context to use.", metavar="NAME")
    ] = None,
) -> None:
    """Lift Berth's scheduling gate from every pod, after you uninstall it. Other gates stay."""
    if namespace == "":
        fail("--namespace is empty; leave it out to mean every namespace", 2)
    try:
        lifted, failures = asyncio.run(_ungate_all(namespace, dry_run, kubeconfig, context))
    except (KubeError, Unanswered) as error:
        fail(error)
    where = f"the namespace {namespace}" if namespace else "all namespaces"
    verb = "Would lift" if dry_run else "Lifted"
    print(printable(f"{verb} the gate {GATE} from {count(len(lifted), 'pod')} in {where}."))
    if names := sorted({pod.scheduler for pod in lifted} - {"default-scheduler"}):
        advice = "A pod's schedulerName cannot be changed: if its scheduler is gone, recreate the pod."
        print(printable(f"Schedulers that they name: {some(names)}. {advice}"))
    if failures:
        fail(f"{count(failures, 'pod')} may still have the gate; mend the cause and run this again")


async def _ungate_all(
    namespace: str | None, dry_run: bool, kubeconfig: str | None, context: str | None
) -> tuple[list[Pod], int]:
    """The pods that lost the gate, and how many failed."""
    from app.cli.in_cluster import connect, pages
    from app.kube.pods import Pods

    async with contextlib.AsyncExitStack() as stack:
        client, _ = await connect(kubeconfig, context, stack)
        if namespace:
            await _check_namespace(client, namespace)
        path = f"/api/v1/namespaces/{segment(namespace)}/pods" if namespace else "/api/v1/pods"
        # The whole list comes first, because its token would expire during slow writes.
        gated = [
            pod
            async for page in pages(client, path, fieldSelector="spec.nodeName=")
            for pod in map(read_pod, page["items"])
            if pod.waiting and GATE in pod.waiting.gates
        ]
        pods, turns, lifted, failed = Pods(client), asyncio.Semaphore(_AT_ONCE), list[Pod](), list[Pod]()

        async def lift(pod: Pod) -> None:
            try:
                async with turns:
                    done = dry_run or await _ungate(pods, pod)
            except KubeError as error:
                failed.append(pod)
                note(f"{pod.key}: {error}")
                return
            if done:
                lifted.append(pod)
            print(printable(f"{pod.key}: {_outcome(pod, dry_run) if done else 'gone meanwhile'}"))

        await asyncio.gather(*map(lift, gated))
    return lifted, len(failed)


async def _check_namespace(client: "Client", namespace: str) -> None:
    """The API server lists no pods, and no error, for a namespace that does not exist."""
    try:
        await client.get(f"/api/v1/namespaces/{segment(namespace)}")
    except Rejected as error:
        if error.status == 403:
            note(f"you may not read the namespace {namespace}, so its name is not checked")
            return
        if error.status != 404:
            raise
        others = []
        with contextlib.suppress(Rejected):
            others = [each["metadata"]["name"] for each in (await client.get("/api/v1/namespaces"))["items"]]
        raise Unanswered(no_such("namespace", namespace, others)) from None


async def _ungate(pods: "Pods", pod: Pod) -> bool:
    """False if the pod has been deleted."""
    try:
        await pods.ungate(pod, now())
    except Rejected as error:
        if error.status == 404:
            return False
        raise
    return True


def _outcome(pod: Pod, dry_run: bool) -> str:
    others = [gate for gate in pod.waiting.gates if gate != GATE] if pod.waiting else []
    return ("would be ungated" if dry_run else "ungated") + (f", and keeps {some(others)}" if others else "")
