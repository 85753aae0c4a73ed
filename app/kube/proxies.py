"""The proxy that kubectl would use. Python's own rules know no CIDR, and prefer the lower-case variables."""

import os
from ipaddress import IPv4Network, IPv6Network, ip_network

from yarl import URL

from app.kube.errors import NoCredentials


def proxy_for(server: URL, proxy_url: str) -> str | None:
    setting, proxy = "proxy-url", proxy_url
    if not proxy:
        setting = f"{server.scheme.upper()}_PROXY"
        proxy = _variable(setting)
        if not proxy or _is_direct(server):
            return None
        if "://" not in proxy:
            proxy = f"http://{proxy}"
    url = URL(proxy)
    if url.scheme not in ("http", "https") or not url.host:
        # The rest of the URL may hold a password.
        raise NoCredentials(f"{setting} must be an http:// or https:// proxy, not {url.scheme}://")
    return proxy


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _is_direct(server: URL) -> bool:
    address = _network(server.host or "")
    if server.host == "localhost" or (address and address.is_loopback):
        return True
    return any(_matches(entry.strip(), server) for entry in _variable("NO_PROXY").lower().split(","))


def _matches(entry: str, server: URL) -> bool:
    if entry == "*":
        return True
    name, colon, port = entry.rpartition(":")
    if colon and not _network(entry):
        if port != str(server.port):
            return False
        entry = name.strip("[]")
    host = server.host or ""
    if address := _network(host):
        network = _network(entry)
        return network is not None and address.network_address in network
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _network(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        return None
