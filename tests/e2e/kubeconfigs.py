"""Writes kubeconfigs, and asks the API server who kubectl and Berth are with them."""

import asyncio
import contextlib
import json
import select
import socket
import socketserver
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from app.kube.client import Client
from app.kube.credentials import load_credentials
from app.lab.process import LOOPBACK

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
V1 = "client.authentication.k8s.io/v1"

_PLUGIN = """
import json, os, pathlib, sys
here = pathlib.Path(__file__).parent
request = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
with open(here / "calls", "a") as calls:
    print(json.dumps([request, sys.argv[1:], os.environ.get("TENANT")]), file=calls)
print("Open the login page", file=sys.stderr)
if not (here / "status").exists():
    sys.exit(3)
print(json.dumps(request | {"status": json.loads((here / "status").read_text())}))
"""


def write_kubeconfig(path, plane, user, cluster=None, name="lab", current=None):
    cluster = {"server": plane.url, "certificate-authority": str(plane.ca_file)} | (cluster or {})
    document = {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name if current is None else current,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(document))
    return path


def kubectl_user(plane, *flags):
    command = [plane.kubectl, *flags, "create", "--raw", REVIEWS, "-f", "-"]
    result = subprocess.run(command, input=json.dumps(REVIEW), capture_output=True, text=True, timeout=30)
    print(result.stderr)  # shown if the test fails
    return json.loads(result.stdout)["status"]["userInfo"] if result.returncode == 0 else None


async def user_of(client):
    return (await client.call("POST", REVIEWS, REVIEW))["status"]["userInfo"]


def with_client(use, context=None):
    async def run():
        client = Client(await load_credentials(None, context), timeout=10)
        try:
            return await use(client)
        finally:
            await client.close()

    return asyncio.run(run())


class Plugin:
    """An exec plugin that answers what it was last given, and fails before that."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "plugin").write_text(f"#!{sys.executable} -S{_PLUGIN}")
        (folder / "plugin").chmod(0o700)
        self.settings = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"}

    def give(self, **status):
        (self.folder / "status").write_text(json.dumps(status))

    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


class TunnelProxy(socketserver.ThreadingTCPServer):
    """Counts CONNECT requests, and leads each to one loopback port whatever it asks for."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__((LOOPBACK, 0), None)
        self.url, self.tunnels, self._port = f"http://{LOOPBACK}:{self.server_address[1]}", 0, port

    def finish_request(self, request, _):
        request.recv(65536)
        self.tunnels += 1
        with socket.create_connection((LOOPBACK, self._port)) as server, contextlib.suppress(OSError):
            request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {request: server, server: request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def write_chain_without_key_usage(folder, host):
    """The paths of an authority like that of MicroK8s, of a certificate that it signed, and of the key."""
    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    issuer = x509.Name.from_rfc4514_string("CN=authority")
    paths = [folder / name for name in ("lax-ca.crt", "lax.crt", "lax.key")]
    for path, subject, extension in (
        (paths[0], issuer, x509.BasicConstraints(True, None)),
        (
            paths[1],
            x509.Name.from_rfc4514_string("CN=api"),
            x509.SubjectAlternativeName([x509.DNSName(host)]),
        ),
    ):
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - timedelta(hours=1)).not_valid_after(now + timedelta(hours=1))
        path.write_bytes(builder.add_extension(extension, False).sign(key, hashes.SHA256()).public_bytes(pem))
    paths[2].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return paths
