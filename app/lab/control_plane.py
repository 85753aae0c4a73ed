"""A real etcd and kube-apiserver on loopback, with RBAC on. All their files are in one folder."""

import secrets
from collections.abc import Sequence
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from app.lab.cluster import Cluster
from app.lab.gates import gates_to_set, versions_to_serve
from app.lab.process import LOOPBACK, Process, free_port


class ControlPlane:
    def __init__(self, programs: Path, folder: Path, feature_gates: Sequence[str] = ()) -> None:
        self._folder = folder
        port = free_port()
        self.url = f"https://{LOOPBACK}:{port}"
        self.ca_file = folder / "certs" / "apiserver.crt"  # the server makes it, and keeps it over restarts

        self._token = token = secrets.token_urlsafe()
        tokens = self._write_private("tokens.csv", f"{token},admin,admin,system:masters\n")
        signing_key = self._write_private("service-accounts.key", _new_key())
        self.kubeconfig = self._write_kubeconfig("admin", token, self.url)
        self.cluster = Cluster(self.url, token, self.ca_file)

        clients, peers = (f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
        etcd_flags = [
            f"--data-dir={folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        ]
        api_server_flags = [
            f"--etcd-servers={clients}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--cert-dir={self.ca_file.parent}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--endpoint-reconciler-type=none",
            "--kubelet-preferred-address-types=InternalIP",
            "--delete-collection-workers=8",
            # Both rely on controllers that never run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]
        # Every program needs the same gates.
        gates = gates_to_set(programs, feature_gates)
        self.gate_flags = [f"--feature-gates={gate}=true" for gate in gates]
        api_server_flags += self.gate_flags
        api_server_flags += [f"--runtime-config={each}=true" for each in versions_to_serve(programs, gates)]
        self.etcd = Process([programs / "etcd", *etcd_flags], folder / "etcd.log")
        self.api_server = Process(
            [programs / "kube-apiserver", *api_server_flags], folder / "kube-apiserver.log"
        )

    def start(self) -> None:
        self.etcd.spawn()
        self.start_api_server()

    def start_api_server(self) -> None:
        """Also after `api_server.kill()`: it returns on the same port with the same objects."""
        self.api_server.spawn()
        self.api_server.wait_for(
            lambda: self.cluster.is_ready() and self.cluster.find("Namespace", "default"), "the API server"
        )

    def stop(self) -> None:
        self.cluster.close()
        self.api_server.kill()
        self.etcd.kill()

    def kubeconfig_through(self, proxy: str) -> Path:
        return self._write_kubeconfig(f"admin-{secrets.token_hex(3)}", self._token, proxy)

    def service_account_kubeconfig(self, namespace: str, name: str, server: str | None = None) -> Path:
        """A kubeconfig with just the rights of an existing ServiceAccount. `server` may name a proxy."""
        path = f"{self.cluster.path('ServiceAccount', namespace)}/{name}/token"
        reply = self.cluster.request("POST", path, {"spec": {"expirationSeconds": 30 * 24 * 3600}})
        return self._write_kubeconfig(
            f"{name}-{secrets.token_hex(3)}", reply["status"]["token"], server or self.url
        )

    def _write_kubeconfig(self, name: str, token: str, server: str) -> Path:
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "lab", "cluster": {"server": server, "certificate-authority": str(self.ca_file)}}
            ],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
            "current-context": "lab",
        }
        return self._write_private(f"{name}.kubeconfig", yaml.safe_dump(config))

    def _write_private(self, name: str, text: str) -> Path:
        path = self._folder / name
        path.touch(mode=0o600)
        path.write_text(text)
        return path


def _new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    layout = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, layout, serialization.NoEncryption()).decode()
