"""An admission webhook that keeps one namespace's calls waiting until it is released, and may deny them."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from app.lab.process import LOOPBACK
from tests.certificates import Certificates

CONFIGURATION = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration"


class SlowWebhook(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder):
        super().__init__((LOOPBACK, 0), _Handler)
        self._certificates = Certificates(folder)
        self.socket = self._certificates.server_context().wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        self.seen = []  # the subresource of each call
        self.dry_runs = []  # whether each call was said to be one
        self.denies_with = None  # a status code
        self.released = threading.Event()
        self.released.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def configuration(self, namespace):
        """For the Bindings, evictions and patches of that namespace's pods."""
        pods = {"apiGroups": [""], "apiVersions": ["v1"]}
        webhook = {
            "name": "slow.example.com",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{self.server_port}",
                "caBundle": base64.b64encode(self._certificates.certificate.read_bytes()).decode(),
            },
            "rules": [
                pods | {"operations": ["CREATE"], "resources": ["pods/binding", "pods/eviction"]},
                pods | {"operations": ["UPDATE"], "resources": ["pods"]},
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        version, _, kind = CONFIGURATION.rpartition("/")
        return {"apiVersion": version, "kind": kind, "metadata": {"name": "slow"}, "webhooks": [webhook]}

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        self.server.seen.append(request.get("subResource", ""))
        self.server.dry_runs.append(request["dryRun"])
        self.server.released.wait()
        response = {"uid": request["uid"], "allowed": True}
        if code := self.server.denies_with:
            response |= {"allowed": False, "status": {"code": code, "message": "not this UID"}}
        reply = json.dumps(review | {"response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
