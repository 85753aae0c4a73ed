"""With the same kubeconfig, Berth is the same user of the same API server as kubectl."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import ssl
import threading

import aiohttp
import pytest
from aiohttp import test_utils, web
from typer.testing import CliRunner
from yarl import URL

from app.cli.main import cli
from app.kube.credentials import load_credentials
from app.kube.errors import NoCredentials, Rejected
from app.kube.proxies import proxy_for
from app.lab.control_plane import ControlPlane
from app.lab.programs import find_programs
from tests.certificates import Certificates
from tests.e2e.kubeconfigs import (
    V1,
    Plugin,
    TunnelProxy,
    kubectl_user,
    user_of,
    with_client,
    write_chain_without_key_usage,
    write_kubeconfig,
)
from tests.e2e.programs import run_berth

ANN = {"token": "ann-token"}
FORWARD = ("/api/v1/namespaces/default/pods/absent/portforward?ports=1", "v4.channel.k8s.io")
ID_TOKEN, EXPIRED_ID_TOKEN = (
    f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.e30"
    for claims in (b'{"exp":9999999999}', b'{"exp":1}')
)
OIDC = {"client-id": "berth", "idp-issuer-url": "https://127.0.0.1:1"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """An API server of its own, which knows three more tokens and two client certificates."""
    folder = tmp_path_factory.mktemp("kubeconfigs")
    plane = ControlPlane(find_programs(), folder)
    plane.kubectl = find_programs() / "kubectl"
    with (folder / "tokens.csv").open("a") as tokens:
        tokens.write(f"ann-token,ann,1,system:masters\nbob-token,bob,2,system:masters\n{ID_TOKEN},oidc,3\n")
    plane.carol, plane.dave = Certificates(folder, "carol"), Certificates(folder, "dave")
    clients = folder / "clients.crt"
    clients.write_text(plane.carol.certificate.read_text() + plane.dave.certificate.read_text())
    plane.lax_authority, certificate, key = write_chain_without_key_usage(folder, "lax.test")
    plane.api_server.command += [f"--client-ca-file={clients}", f"--tls-sni-cert-key={certificate},{key}"]
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()


@pytest.fixture
def use(plane, tmp_path, monkeypatch):
    """Writes the kubeconfig that both programs then read."""
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return lambda user, cluster=None: write_kubeconfig(tmp_path / "config", plane, user, cluster)


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def tunnel(plane):
    with TunnelProxy(URL(plane.url).port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy
        proxy.shutdown()


def both_are(plane, context=None):
    user = with_client(user_of, context)
    assert user == kubectl_user(plane, *([f"--context={context}"] if context else []))
    return user["username"]


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def pem_of(certificates):
    return {
        "clientCertificateData": certificates.certificate.read_text(),
        "clientKeyData": certificates.key.read_text(),
    }


def test_the_first_file_wins(plane, use, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    files = [
        tmp_path / "missing",
        tmp_path / "empty",
        write_kubeconfig(tmp_path / "a", plane, ANN, name="one", current=""),
        write_kubeconfig(tmp_path / "b", plane, {"token": "bob-token", "as": "eve"}, name="one"),
        write_kubeconfig(tmp_path / "c", plane, {"token": "bob-token"}, name="two"),
        write_kubeconfig(tmp_path / "d", plane, ANN, name="three", current=""),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    assert (both_are(plane), both_are(plane, "two")) == ("ann", "bob")


def test_a_path_starts_at_the_file_that_holds_it(plane, use, tmp_path, monkeypatch):
    clusters = write_kubeconfig(tmp_path / "a" / "config", plane, {}, {"certificate-authority": "ca.crt"})
    clusters.write_text(clusters.read_text().partition("users:")[0])
    users = write_kubeconfig(
        tmp_path / "b" / "config", plane, {"client-certificate": "carol.crt", "client-key": "../b/carol.key"}
    )
    shutil.copy(plane.ca_file, clusters.parent / "ca.crt")
    shutil.copy(plane.carol.certificate, users.parent)
    shutil.copy(plane.carol.key, users.parent)
    monkeypatch.setenv("KUBECONFIG", f"{clusters}{os.pathsep}{users}")
    assert both_are(plane) == "carol"


IMPERSONATION = {
    "as": "zoë",
    "as-uid": "7",
    "as-groups": ["ml", "a,b"],
    "as-user-extra": {"example.com/team": ["red", "blue"], "50%": ["z"]},
}
NO_AUTHORITY = {"certificate-authority": None}


@pytest.mark.parametrize(
    ("user", "cluster", "name"),
    [
        (ANN | IMPERSONATION, {}, "zoë"),
        ({"tokenFile": "token"}, {}, "bob"),
        (ANN | {"tokenFile": "token"}, {}, "bob"),
        (ANN | {"tokenFile": "missing"}, {}, "ann"),
        (ANN | {"exec": None, "as": "", "unheard-of": 1}, {"proxy-url": ""}, "ann"),
        (ANN, NO_AUTHORITY | {"insecure-skip-tls-verify": True}, "ann"),
        (ANN, {"tls-server-name": "kubernetes.default", "disable-compression": True}, "ann"),
    ],
)
def test_a_setting_is_honoured(plane, use, tmp_path, user, cluster, name):
    (tmp_path / "token").write_text("bob-token\n")
    use(user, cluster)
    assert both_are(plane) == name


def test_certificates_may_be_inline(plane, use):
    user = {
        "client-certificate-data": encoded(plane.dave.certificate),
        "client-key-data": encoded(plane.dave.key),
    }
    use(user, NO_AUTHORITY | {"certificate-authority-data": encoded(plane.ca_file)})
    assert both_are(plane) == "dave"


def test_an_oidc_token_is_used_while_it_lasts(plane, use):
    settings = {"id-token": ID_TOKEN, "client-id": "berth", "idp-issuer-url": plane.url}
    use({"auth-provider": {"name": "oidc", "config": settings}})
    assert both_are(plane) == "oidc"


def test_a_refreshed_oidc_token_is_saved_for_kubectl(plane, use):
    async def refresh():
        async with identity_provider() as (issuer, shown):
            path = use(oidc_user(issuer))
            await load_credentials(None)
            assert shown == ["first"]
            return path

    assert 'refresh-token: "second"' in asyncio.run(refresh()).read_text()
    assert both_are(plane) == "oidc"


@contextlib.asynccontextmanager
async def identity_provider():
    """Yields its address, and the refresh tokens that it has been shown."""
    shown = []

    async def answer(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        shown.append((await request.post())["refresh_token"])
        return web.json_response({"id_token": ID_TOKEN, "refresh_token": "second"})

    async with test_utils.RawTestServer(answer) as provider:
        yield str(provider.make_url("")), shown


def oidc_user(issuer, **settings):
    usual = OIDC | {"id-token": EXPIRED_ID_TOKEN, "refresh-token": "first", "idp-issuer-url": issuer}
    return {"auth-provider": {"name": "oidc", "config": usual | settings}}


@pytest.mark.parametrize("spelt", ["first", "'first'", '"f\\x69rst"', ">-\n          first"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_that_users_oidc_tokens_are_replaced(use, spelt, line_end):
    async def refresh():
        async with identity_provider() as (issuer, _):
            path = use(oidc_user(issuer))
            twin = f"- {json.dumps({'name': 'twin', 'user': oidc_user(issuer)})}\n"
            text = "# zoë's refresh-token: first\n" + path.read_text().replace(" first", " REFRESH") + twin
            text = text.replace(EXPIRED_ID_TOKEN, "ID-TOKEN", 1).replace("\n", line_end)
            old = text.replace("REFRESH", spelt.replace("\n", line_end)).replace("ID-TOKEN", EXPIRED_ID_TOKEN)
            path.write_bytes(old.encode())
            await load_credentials(None)
            return path, text.replace("REFRESH", '"second"').replace("ID-TOKEN", f'"{ID_TOKEN}"')

    path, expected = asyncio.run(refresh())
    assert path.read_bytes().decode() == expected


def test_kubectl_and_berth_share_a_lock_on_the_kubeconfig(plane, use, tmp_path, monkeypatch):
    async def check():
        async with identity_provider() as (issuer, _):
            path = use(oidc_user(issuer))
            before = path.read_text()
            lock.touch()
            assert await asyncio.to_thread(kubectl_user, plane) is None
            credentials = await load_credentials(None)
            assert (credentials.login.authorization, path.read_text()) == (f"Bearer {ID_TOKEN}", before)

            lock.unlink()
            await credentials.renew()
            assert ('"second"' in path.read_text(), lock.exists()) == (True, False)

    lock = tmp_path / "config.lock"
    monkeypatch.setattr("app.kube.oidc._LOCK_PAUSE", 0.001)
    asyncio.run(check())


def test_a_refresh_token_is_saved_where_there_is_no_id_token(use):
    async def refresh():
        async with identity_provider() as (issuer, _):
            path = use(oidc_user(issuer, **{"id-token": None}))
            await load_credentials(None)
            return path

    assert 'refresh-token: "second"' in asyncio.run(refresh()).read_text()


def test_a_refresh_token_that_kubectl_has_saved_is_used(use):
    async def shown():
        async with identity_provider() as (issuer, tokens):
            use(oidc_user(issuer, **{"id-token": ID_TOKEN}))
            credentials = await load_credentials(None)
            use(oidc_user(issuer, **{"refresh-token": "kubectl's"}))
            await credentials.renew()
            return tokens

    assert asyncio.run(shown()) == ["kubectl's"]


def test_a_password_and_disable_compression_are_sent(use, tmp_path):
    """No API server takes passwords any more, but a gateway before one may."""

    async def echo(request):
        return web.json_response([request.headers[name] for name in ("Authorization", "Accept-Encoding")])

    async def sent():
        gateway, certificates = test_utils.RawTestServer(echo), Certificates(tmp_path)
        await gateway.start_server(ssl=certificates.server_context())
        async with gateway:
            cluster = {"server": str(gateway.make_url("")), "disable-compression": True}
            cluster["certificate-authority"] = str(certificates.certificate)
            use({"username": "ann", "password": "x"}, cluster)
            return await asyncio.to_thread(with_client, lambda client: client.get("/version"))

    assert asyncio.run(sent()) == ["Basic YW5uOng=", "identity"]


@pytest.mark.parametrize(
    "user",
    [
        ANN,
        {"tokenFile": "token"},
        {"username": "ann", "password": "x"},
        {"auth-provider": {"name": "oidc", "config": OIDC | {"id-token": ID_TOKEN}}},
        {"exec": {"apiVersion": V1, "command": "./plugin", "interactiveMode": "Never"}},
    ],
    ids=lambda user: next(iter(user)),
)
def test_no_credentials_go_to_an_http_server(plane, use, plugin, tmp_path, caplog, user):
    async def echo(request):
        sent = {name: request.headers.get(name) for name in ("Authorization", "Impersonate-User")}
        return web.json_response({"status": {"userInfo": sent}})

    async def seen():
        async with test_utils.RawTestServer(echo) as server:
            use(user | {"as": "eve"}, {"server": str(server.make_url(""))})
            return await asyncio.to_thread(lambda: [with_client(user_of), kubectl_user(plane)])

    (tmp_path / "token").write_text("bob-token")
    plugin.give(token="bob-token")
    assert asyncio.run(seen()) == [{"Authorization": None, "Impersonate-User": "eve"}] * 2
    assert "credentials are not sent" in caplog.text


def test_an_authority_needs_no_key_usage(plane, use, monkeypatch):
    def as_in_python_3_13(usual=ssl.create_default_context, **settings):
        context = usual(**settings)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    use(ANN, {"certificate-authority": str(plane.lax_authority), "tls-server-name": "lax.test"})
    assert both_are(plane) == "ann"


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        (ANN | {"as-groups": ["ml"]}, {}, "as-groups"),
        (ANN | {"as-groups": "ml"}, {}, "as-groups"),
        (ANN | {"username": "ann", "password": "x"}, {}, "token and username"),
        ({"tokenFile": "missing"}, {}, "tokenFile"),
        ({"client-certificate": "config"}, {}, "client-key"),
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider 'gcp'"),
        ({"exec": {"command": "./x", "apiVersion": "v0"}}, {}, "apiVersion"),
        (ANN, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify"),
        (ANN, {"certificate-authority": "missing.crt"}, "missing.crt"),
        (ANN, {"proxy-url": "ftp://127.0.0.1"}, "proxy-url"),
    ],
)
def test_what_kubectl_refuses_is_refused_by_name(plane, use, user, cluster, cause):
    use(user, cluster)
    assert kubectl_user(plane) is None
    with pytest.raises(NoCredentials, match=cause):
        with_client(user_of)


def test_a_socks_proxy_is_refused_by_name(use, tunnel):
    path = use(ANN, {"proxy-url": tunnel.url.replace("http://", "socks5://me:secret@")})
    message = " ".join(run_berth("nodes", "--kubeconfig", path, status=1).stderr.split())
    assert ("proxy-url" in message, "socks5" in message, "secret" in message) == (True, True, False)


@pytest.mark.parametrize("command", [["explain", "x"], ["nodes"], ["queues"], ["doctor"]])
def test_every_command_takes_a_context(use, command):
    result = CliRunner().invoke(cli, [*command, "--kubeconfig", str(use(ANN)), "--context", "absent"])
    assert (result.exit_code, "'absent'" in result.output) == (1, True)


def test_watches_and_forwarded_ports_impersonate(use):
    async def check(client):
        with pytest.raises(Rejected, match='User "eve" cannot watch'):
            await anext(client.watch("/api/v1/pods", {"watch": "true"}, 5))
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await client.web_socket(*FORWARD)

    use(ANN | {"as": "eve"})
    with_client(check)


async def posts(client):
    assert (await user_of(client))["username"] == "bob"


async def watches(client):
    query = {"watch": "true", "resourceVersion": "0", "timeoutSeconds": "1"}
    events = [line async for lines in client.watch("/api/v1/namespaces", query, 5) for line in lines]
    assert b"ADDED" in events[0]


async def forwards(client):
    with pytest.raises(aiohttp.WSServerHandshakeError, match="404"):  # so it was let in
        await client.web_socket(*FORWARD)


@pytest.mark.parametrize("call", [posts, watches, forwards])
def test_a_token_file_is_read_again_after_a_401(use, tmp_path, call):
    async def check(client):
        (tmp_path / "token").write_text("bob-token\n")
        await call(client)

    (tmp_path / "token").write_text("revoked\n")
    use({"tokenFile": "token"})
    with_client(check)


def test_a_changed_token_file_is_noticed_without_a_401(use, tmp_path, monkeypatch):
    async def check(client):
        (tmp_path / "token").write_text("bob-token")
        async with asyncio.timeout(10), asyncio.TaskGroup() as group:
            renewing = group.create_task(client._credentials.keep_fresh())
            while (await user_of(client))["username"] == "ann":
                pass
            renewing.cancel()
        await posts(client)

    monkeypatch.setattr("app.kube.credentials._CHECK_EVERY", 0.01)
    (tmp_path / "token").write_text("ann-token")
    use({"tokenFile": "token"})
    with_client(check)


def test_a_plugin_is_told_what_kubectl_tells_it(plane, use, plugin):
    plugin.give(token="bob-token")
    settings = {"args": ["a b"], "env": [{"name": "TENANT", "value": "ml"}], "provideClusterInfo": True}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "gpus"}}]
    use({"exec": plugin.settings | settings}, {"extensions": extensions, "tls-server-name": "kubernetes"})
    assert both_are(plane) == "bob"
    by_berth, by_kubectl = plugin.calls()
    assert by_berth == by_kubectl


def test_a_token_goes_before_a_plugin(plane, use, plugin):
    plugin.give(token="bob-token")
    use(ANN | {"exec": plugin.settings})
    assert both_are(plane) == "ann"


def test_many_401s_run_the_plugin_once(use, plugin):
    async def check(client):
        plugin.give(token="bob-token")
        await asyncio.gather(*(posts(client) for _ in range(20)))

    plugin.give(token="revoked")
    use({"exec": plugin.settings})
    with_client(check)
    assert len(plugin.calls()) == 2


def test_a_401_says_why_the_plugin_did_not_help(use, plugin):
    async def check(client):
        (plugin.folder / "status").unlink()
        with pytest.raises(Rejected, match=r"401.*ended with status 3"):
            await user_of(client)

    plugin.give(token="revoked")
    use({"exec": plugin.settings})
    with_client(check)


def test_a_plugins_certificate_is_replaced_when_it_expires(plane, use, plugin):
    async def check(client):
        plugin.give(**pem_of(plane.dave))
        return (await user_of(client))["username"]

    plugin.give(**pem_of(plane.carol), expirationTimestamp="2020-01-01T00:00:00Z")
    use({"exec": plugin.settings})
    assert (both_are(plane), with_client(check)) == ("carol", "dave")


def test_a_plugins_prompt_and_failure_are_shown(use, plugin):
    stderr = run_berth("nodes", "--kubeconfig", use({"exec": plugin.settings}), status=1).stderr
    assert stderr.startswith("Open the login page\n")
    assert "ended with status 3" in " ".join(stderr.split())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"interactiveMode": "Always"}, "interactiveMode"),
        ({"command": "./absent", "installHint": "Install it first"}, "Install it first"),
    ],
)
def test_a_plugin_that_cannot_run_is_named(plane, use, plugin, settings, cause):
    plugin.give(token="bob-token")
    path = use({"exec": plugin.settings | settings})
    assert kubectl_user(plane) is None
    result = run_berth("nodes", "--kubeconfig", path, status=1, input="")
    assert cause in " ".join(result.stderr.split())


def test_proxy_url_is_used_even_for_loopback(plane, use, tunnel):
    use(ANN, {"proxy-url": tunnel.url})
    assert (both_are(plane), tunnel.tunnels) == ("ann", 2)


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("10.0.0.0/8", 2), ("example.com, 0.0.0.0/8", 0)])
def test_no_proxy_may_hold_a_cidr(plane, use, tunnel, monkeypatch, no_proxy, tunnels):
    # Loopback is never proxied. 0.0.0.0 leads to the same local server, but does not count as loopback.
    use(ANN, {"server": str(URL(plane.url).with_host("0.0.0.0")), "tls-server-name": "kubernetes"})
    monkeypatch.setenv("HTTPS_PROXY", tunnel.url.removeprefix("http://"))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (both_are(plane), tunnel.tunnels) == ("ann", tunnels)


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "api.test", True),
        ("corp.test", "api.corp.test", True),
        ("corp.test", "notcorp.test", False),
        (".corp.test", "corp.test", False),
        ("*.corp.test:6443", "api.corp.test", True),
        ("corp.test:443", "corp.test", False),
        ("fd00::/8", "[fd00::1]", True),
        ("fd00::/8", "10.0.0.1", False),
        ("[fd00::1]:6443", "[fd00::1]", True),
    ],
)
def test_no_proxy_follows_the_rules_of_go(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(URL(f"https://{host}:6443"), "") is None) == direct
