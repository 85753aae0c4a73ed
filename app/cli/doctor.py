"""The checks of `berth doctor` that look at the installation. The others are Berth's own findings."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

from app.cli.in_cluster import flag_of
from app.cli.sources import Session, ask
from app.devices.registry import Devices
from app.kube.client import Client
from app.kube.errors import Rejected
from app.kube.paths import API_ROOTS, segment
from app.kube.permissions import ACTING, READING, Permission
from app.model.documents import BadDocument, read_documents
from app.model.duration import read_duration
from app.model.membership import COSCHEDULING, VOLCANO
from app.model.queue import OURS
from app.model.shared import Json
from app.report.findings import Finding, finding
from app.report.words import some

_REPRINT = "Use the output of `berth scheduler-config`."
_REAPPLY = "Apply this version's manifests, or upgrade the chart."
_LEAST_TIMEOUT = 90


async def examine(session: Session, devices: Devices, config: bytes | None) -> tuple[list[Any], list[str]]:
    """The findings, errors first, and what could be checked."""
    findings = await ask(session.source, "/api/findings")
    checked = ["plugin annotations", "hand-overs", "deficits", "queues", "gangs"]
    if client := session.client:
        pod = next(iter(session.installed), None)
        findings += [found async for found in _crds(client)]
        findings += [found async for found in _installation(client, pod, devices)]
        checked += ["CRDs", *(["RBAC"] if pod else [])]
        config = config or (await _installed_config(client, pod) if pod else None)
    if config:
        findings += check_scheduler_config(read_documents(config), devices)
        checked.append("the scheduler's configuration")
    else:
        findings.append(
            finding("scheduler", "note", "its configuration was not found", "Pass --scheduler-config FILE.")
        )
    if not client:
        findings.append(finding("rbac", "note", "RBAC and CRDs were not checked", "Pass --kubeconfig."))
    return sorted(findings, key=lambda found: ("error", "warning", "note").index(found["level"])), checked


async def _crds(client: Client) -> AsyncIterator[Finding]:
    served = {api for api, root in API_ROOTS.items() if await _find(client, root)}
    if OURS not in served:
        yield finding(
            "crds", "note", "the Queue CRD is not installed", "berth crds --only queue | kubectl create -f -"
        )
    if not served & {VOLCANO, COSCHEDULING}:
        message = "no PodGroup CRD is installed; gangs by label and annotation work without one"
        yield finding("crds", "note", message, "berth crds --only podgroup | kubectl create -f -")


async def _installation(client: Client, pod: Json | None, devices: Devices) -> AsyncIterator[Finding]:
    hooks = await _find(client, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations") or {}
    for hook in hooks.get("items") or ():
        if any(webhook["name"] in devices.rival_webhooks for webhook in hook.get("webhooks") or ()):
            name = hook["metadata"]["name"]
            message = f"the webhook {name} sends GPU pods to another scheduler"
            yield finding(
                "scheduler", "warning", message, f"kubectl delete mutatingwebhookconfiguration {name}"
            )
    if pod is None:
        yield finding(
            "install", "note", "no pod of Berth is installed, so RBAC was not checked", "See docs/install.md."
        )
        return
    name = pod["spec"].get("serviceAccountName", "default")
    account = f"system:serviceaccount:{pod['metadata']['namespace']}:{name}"
    needed = READING if flag_of(pod, "--read-only") is not None else READING + ACTING
    try:
        allowed = await asyncio.gather(*(_may(client, account, permission) for permission in needed))
    except Rejected as error:
        yield finding(
            "rbac", "note", f"RBAC was not checked: {error}", "Run this as a cluster administrator."
        )
        return
    if denied := [str(permission) for permission, yes in zip(needed, allowed, strict=True) if not yes]:
        yield finding("rbac", "error", f"{account} may not {some(denied, 8)}", _REAPPLY)


async def _may(client: Client, account: str, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
    groups = [
        "system:authenticated",
        "system:serviceaccounts",
        f"system:serviceaccounts:{account.split(':')[2]}",
    ]
    review = {"spec": {"user": account, "groups": groups, "resourceAttributes": attributes}}
    return bool(
        (await client.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review))["status"][
            "allowed"
        ]
    )


async def _installed_config(client: Client, pod: Json) -> bytes | None:
    maps = f"/api/v1/namespaces/{segment(pod['metadata']['namespace'])}/configmaps"
    for volume in pod["spec"].get("volumes") or ():
        found = "configMap" in volume and await _find(
            client, f"{maps}/{segment(volume['configMap']['name'])}"
        )
        for text in (found.get("data") or {}).values() if found else ():
            if "KubeSchedulerConfiguration" in text:
                return str(text).encode()
    return None


async def _find(client: Client, path: str) -> Json | None:
    try:
        return await client.get(path)
    except Rejected as error:
        if error.status in (403, 404):
            return None
        raise


def check_scheduler_config(documents: list[Any], devices: Devices) -> list[Finding]:
    configs = [d for d in documents if isinstance(d, dict) and d.get("kind") == "KubeSchedulerConfiguration"]
    if len(configs) != 1:
        raise BadDocument(
            f"the scheduler's file must hold one KubeSchedulerConfiguration, not {len(configs)}"
        )
    try:
        return [finding("scheduler", level, text, _REPRINT) for level, text in _flaws(configs[0], devices)]
    except (TypeError, AttributeError, KeyError) as error:
        raise BadDocument(f"the KubeSchedulerConfiguration is malformed: {error}") from error


def _flaws(config: Json, devices: Devices) -> Iterator[tuple[str, str]]:
    extender = next((e for e in config.get("extenders") or () if e.get("filterVerb") == "filter"), None)
    if extender is None:
        yield "error", "no extender has the filter verb"
        return
    for verb, level in (("bind", "error"), ("prioritize", "warning"), ("preempt", "warning")):
        if extender.get(f"{verb}Verb") != verb:
            yield level, f"the extender lacks {verb}Verb"
    if extender.get("ignorable"):
        yield "error", "the extender is ignorable, so pods would be bound without a card while Berth is down"
    try:
        if read_duration(str(extender.get("httpTimeout") or "5s")) < _LEAST_TIMEOUT:
            yield (
                "warning",
                f"httpTimeout is below {_LEAST_TIMEOUT}s, so binds that wait for a gang or a plugin time out",
            )
    except ValueError as error:
        yield "error", f"httpTimeout: {error}"
    if not extender.get("nodeCacheCapable"):
        yield "warning", "nodeCacheCapable is off, so every call carries whole nodes"
    ignored = {
        entry["name"] for entry in extender.get("managedResources") or () if entry.get("ignoredByScheduler")
    }
    for profile in config.get("profiles") or [{}]:
        if profile.get("percentageOfNodesToScore", config.get("percentageOfNodesToScore")) != 100:
            yield (
                "warning",
                "percentageOfNodesToScore is not 100, so the only node with a free card can be missed",
            )
        plugins = (
            plugin for plugin in profile.get("pluginConfig") or () if plugin["name"] == "NodeResourcesFit"
        )
        also = {name for plugin in plugins for name in plugin["args"].get("ignoredResources") or ()}
        if missing := sorted(devices.unadvertised - ignored - also):
            yield (
                "warning",
                f"the scheduler refuses pods that ask for {some(missing)} where nodes do not list it",
            )
