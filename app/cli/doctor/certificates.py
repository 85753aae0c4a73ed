"""Certificates that have expired, or soon will."""

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator, Iterator
from datetime import UTC, datetime, timedelta

from cryptography import x509

from app.cli.doctor.admission import our_webhooks
from app.cli.doctor.survey import NotChecked, Survey
from app.cli.sources import AtUrl
from app.kube.paths import segment
from app.model.shared import Json
from app.report.findings import Finding, finding

_NOTICE = timedelta(days=30)
_HAS_EXPIRED = 10  # OpenSSL's X509_V_ERR_CERT_HAS_EXPIRED
_RENEW = "Upgrade the chart with a higher admission.certificate.generation, or check cert-manager."


async def presented(source: AtUrl) -> AsyncIterator[Finding]:
    subject, fix = f"the certificate of {source.url}", "Renew the certificate that Berth serves."
    try:
        certificate = x509.load_der_x509_certificate(await asyncio.to_thread(source.certificate))
    except OSError as error:
        if not (isinstance(error, ssl.SSLCertVerificationError) and error.verify_code == _HAS_EXPIRED):
            raise NotChecked(str(error), "Check the address and --tls-ca.") from error
        yield finding("certificate", "error", f"{subject}, or of its issuer, has expired", fix)
        return
    for found in _expiry(subject, certificate, _NOTICE, fix):
        yield found


async def bundles(survey: Survey) -> AsyncIterator[Finding]:
    for metadata, hook in await our_webhooks(survey):
        subject, client = f"the caBundle of the webhook {metadata['name']}", hook["clientConfig"]
        if client.get("caBundle") or "service" in client:  # a URL may have a public authority
            for found in _judge(subject, client.get("caBundle", ""), metadata, is_chain=False):
                yield found


async def secrets(survey: Survey) -> AsyncIterator[Finding]:
    mounted = {
        (pod["metadata"]["namespace"], volume["secret"]["secretName"])
        for pod in await survey.templates()
        for volume in pod["spec"].get("volumes") or ()
        if "secret" in volume
    }
    for namespace, name in sorted(mounted):
        subject = f"the certificate in the Secret {namespace}/{name}"
        secret = await survey.find(f"/api/v1/namespaces/{segment(namespace)}/secrets/{segment(name)}")
        if secret is None:
            message = f"Berth mounts the Secret {namespace}/{name}, which does not exist"
            yield finding("certificate", "error", message, "Upgrade the chart, or check cert-manager.")
        elif "tls.crt" in (secret.get("data") or {}):
            for found in _judge(subject, secret["data"]["tls.crt"], secret["metadata"], is_chain=True):
                yield found


def _judge(subject: str, encoded: str, metadata: Json, *, is_chain: bool) -> Iterator[Finding]:
    try:
        certificates = x509.load_pem_x509_certificates(base64.b64decode(encoded))
    except ValueError:
        yield finding("certificate", "error", f"{subject} is empty, or is not PEM", _RENEW)
        return
    # A chain needs all its links, while a bundle may keep an old authority beside the new one.
    certificate = (min if is_chain else max)(certificates, key=lambda each: each.not_valid_after_utc)
    notice = _NOTICE
    if any(key.startswith("cert-manager.io/") for key in metadata.get("annotations") or ()):
        # It renews when a third of the lifetime is left, so that much is no cause for alarm.
        notice = min(notice, (certificate.not_valid_after_utc - certificate.not_valid_before_utc) / 4)
    yield from _expiry(subject, certificate, notice, _RENEW)


def _expiry(subject: str, certificate: x509.Certificate, notice: timedelta, fix: str) -> Iterator[Finding]:
    end, now = certificate.not_valid_after_utc, datetime.now(UTC)
    if end <= now:
        yield finding("certificate", "error", f"{subject} expired on {end:%Y-%m-%d %H:%M} UTC", fix)
    elif end - now < notice:
        yield finding("certificate", "warning", f"{subject} expires on {end:%Y-%m-%d %H:%M} UTC", fix)
