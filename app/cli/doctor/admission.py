"""Whether the namespaces that were handed to Berth have its webhook."""

from collections.abc import AsyncIterator

from app.cli.doctor.survey import Survey
from app.cli.in_cluster import LABEL
from app.ledger.catalog import MANAGED
from app.model.shared import Json
from app.report.findings import Finding, finding
from app.report.words import some


async def our_webhooks(survey: Survey) -> list[tuple[Json, Json]]:
    """Each with its configuration's metadata. One that was written by hand may lack the chart's label."""
    key, _, value = LABEL.partition("=")
    return [
        (configuration["metadata"], hook)
        for configuration in await survey.webhooks()
        for hook in configuration.get("webhooks") or ()
        if (configuration["metadata"].get("labels") or {}).get(key) == value
        or hook["name"].endswith("kube-berth.io")
    ]


async def namespaces(survey: Survey) -> AsyncIterator[Finding]:
    managed = await survey.items("/api/v1/namespaces", labelSelector=f"{MANAGED}=true")
    if managed and not await our_webhooks(survey):
        message = (
            f"{MANAGED} is set on {some([each['metadata']['name'] for each in managed])}, but no webhook of "
            "Berth is installed, so new pods there are neither handed to it nor gated"
        )
        level = "error" if (await survey.role()).names else "warning"
        yield finding("admission", level, message, "Turn on admission in the chart, or remove the label.")
