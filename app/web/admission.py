"""The mutating webhook. It denies nothing, writes nothing, and needs neither the Lease nor a synced cache."""

import base64
import logging
from collections.abc import Mapping
from typing import NamedTuple

import orjson
from fastapi import APIRouter, Request, Response

from app.ledger.reader import UNREADABLE
from app.model.documents import BadDocument
from app.model.shared import Json
from app.service.extender import Extender
from app.service.metrics import Metrics, ReviewOutcome
from app.web import wire
from app.web.bodies import in_turn
from app.web.json_patch import patch_between
from app.web.manifests import Pod
from app.web.mutation import Mutation
from app.web.parts import LONGEST_NAME, Part, checked, whole_body
from app.web.replies import json_reply, takes

log = logging.getLogger(__name__)

_REVIEW = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
_EXAMPLE = _REVIEW | {"request": {"uid": "1", "operation": "CREATE", "object": wire.EXAMPLE_POD}}
_LONGEST_WARNING = 256  # the API server may cut what is longer

Namespaces = Mapping[str, Mapping[str, str]]  # their labels


class Answer(NamedTuple):
    uid: str
    patch: list[Json]
    problem: str = ""

    @property
    def outcome(self) -> ReviewOutcome:
        if self.problem:
            return ReviewOutcome.UNREADABLE
        return ReviewOutcome.MUTATED if self.patch else ReviewOutcome.UNCHANGED

    def as_review(self) -> Json:
        response: Json = {"uid": self.uid, "allowed": True}
        if self.patch:
            response |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(orjson.dumps(self.patch)).decode(),
            }
        if self.problem:
            # It travels in a header, and is dropped if it holds a control character.
            problem = "".join(c if c.isprintable() else " " for c in self.problem[:_LONGEST_WARNING])
            response["warnings"] = [f"Berth left this pod unchanged: {problem}"[:_LONGEST_WARNING]]
        return _REVIEW | {"response": response}


def admission_routes(mutation: Mutation, extender: Extender, metrics: Metrics) -> APIRouter:
    router = APIRouter(tags=["Admission"])

    @router.post("/mutate", openapi_extra=takes(wire.AdmissionReview, _EXAMPLE))
    async def mutate(request: Request) -> Response:
        """The patch for a new pod: Berth's name, its gate and HAMi's defaults. Every pod is allowed."""
        data, namespaces = await request.body(), extender.scheduler.ledger.catalog.namespaces
        answer = await in_turn(data, lambda: review(data, mutation, namespaces))
        metrics.count_review(answer.outcome)
        if answer.problem:
            log.warning("cannot read an admission review", extra={"error": answer.problem})
        return json_reply(answer.as_review())

    return router


def review(data: bytes, mutation: Mutation, namespaces: Namespaces) -> Answer:
    uid = ""
    try:
        (request,) = whole_body(data).fields("request")
        if not request:
            raise BadDocument("request is missing; post an AdmissionReview")
        uid = _uid_of(request)  # first, since the API server takes no answer without it
        asked = checked(wire.AdmissionRequest, request.parsed(), request.path)
        return Answer(uid, _patch_for(asked, mutation, namespaces))
    except BadDocument as error:
        return Answer(uid, [], str(error))
    except UNREADABLE as error:
        return Answer(uid, [], f"request.object is not a pod as the API server writes one: {error!r}")


def _uid_of(request: Part) -> str:
    (part,) = request.fields("uid")
    uid = part.parsed() if part else ""
    if not isinstance(uid, str) or len(uid) > LONGEST_NAME:
        raise BadDocument(f"request.uid must be text of at most {LONGEST_NAME} characters")
    return uid


def _patch_for(request: wire.AdmissionRequest, mutation: Mutation, namespaces: Namespaces) -> list[Json]:
    pod = request.object
    kind = request.kind.get("kind") or (pod or {}).get("kind") or "Pod"
    if request.operation != "CREATE" or request.sub_resource or kind != "Pod":
        return []
    if pod is None:
        raise BadDocument("request.object is missing")
    # Only checked: the patch must apply to the pod as it was sent, not to a tidied one.
    checked(Pod, pod, "request.object")
    namespace = request.namespace or (pod.get("metadata") or {}).get("namespace") or "default"
    return list(patch_between(pod, mutation.applied(pod, namespace, namespaces.get(namespace, {}))))
