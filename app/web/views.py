"""The routes for people. None of them changes anything."""

from fastapi import APIRouter, HTTPException, Request, Response

from app.ledger.records import Task
from app.model.documents import BadDocument, read_documents
from app.report.explain import Explanation, explain, node_verdict
from app.report.nodes import NodeReport, node_report
from app.service.extender import Extender
from app.service.politely import politely
from app.web.bodies import checked, task_of
from app.web.manifests import Pod
from app.web.replies import json_reply, takes
from app.web.wire import EXAMPLE_POD


def view_routes(extender: Extender) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["Views"])
    engine, ledger = extender.engine, extender.engine.ledger

    def report(name: str) -> NodeReport | None:
        book = ledger.books.get(name)
        return node_report(book) if book and book.offer and book.offer.managed else None

    async def explanation(task: Task) -> Response:
        names = [] if task.node else extender.node_names()
        found = explain(engine, task, [node_verdict(engine, task, name) async for name in politely(names)])
        if reason := extender.unready():
            found["summary"] = f"Berth binds nothing now: {reason}. {found['summary']}"
        return json_reply(found)

    @router.get("/nodes", response_model=list[NodeReport])
    async def nodes() -> Response:
        """Every node that Berth manages."""
        return json_reply(
            [shown async for name in politely(extender.node_names()) if (shown := report(name))]
        )

    @router.get("/nodes/{name}", response_model=NodeReport)
    async def node(name: str) -> Response:
        """What one node offers, what is used, who is on each card, and what is wrong."""
        if shown := report(name):
            return json_reply(shown)
        raise HTTPException(404, f"Berth manages no node called {name}")

    @router.get("/explain/{namespace}/{pod}", response_model=Explanation)
    async def explain_pod(namespace: str, pod: str) -> Response:
        """Why a pod of the cluster can or cannot start."""
        if task := ledger.find(namespace, pod):
            return await explanation(task)
        raise HTTPException(404, f"there is no unfinished pod {namespace}/{pod}")

    @router.post(
        "/explain", response_model=Explanation, openapi_extra=takes(Pod, EXAMPLE_POD, "application/yaml")
    )
    async def explain_manifest(request: Request) -> Response:
        """Whether a pod that does not exist yet could start."""
        documents = read_documents(await request.body())
        if len(documents) != 1:
            raise BadDocument(f"the body must hold one pod, not {len(documents)} documents")
        return await explanation(task_of(checked(Pod, documents[0]), extender))

    return router
