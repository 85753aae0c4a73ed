"""A server's certificate that follows its files."""

import logging
import ssl
from pathlib import Path

log = logging.getLogger(__name__)


class RotatingCertificate:
    """Looks at the files at each handshake. While they are no pair, the last good one is served."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._certificate, self._key = certificate, key
        self._seen: tuple[bytes, bytes] | None = self._contents()
        self.context = self._current = self._load()
        self.context.sni_callback = self._on_handshake  # called even if the client names no server

    def _on_handshake(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        self._refresh()
        connection.context = self._current

    def _refresh(self) -> None:
        before, self._seen = self._seen, None
        try:
            self._seen = self._contents()
            if self._seen != before:
                self._current = self._load()
                log.info("serving a new admission certificate")
        except OSError as error:
            if self._seen != before:
                log.warning("keeping the last admission certificate", extra={"error": str(error)})

    def _contents(self) -> tuple[bytes, bytes]:
        return self._certificate.read_bytes(), self._key.read_bytes()

    def _load(self) -> ssl.SSLContext:
        """Into a new context, because a load that fails halfway spoils the one that it was for."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._certificate, self._key, password="")  # never prompt for one
        return context
