from contextlib import closing

import grpc
import pytest
import trustme

import tabledex
from models import Company
from proxy import Proxy
from server import run, serve


def test_tenants_are_apart(client, companies):
    other = client.with_options(tenant="nobody").collection(Company, "companies")
    with pytest.raises(tabledex.CollectionNotFoundError):
        other.count()
    assert companies.count() == 0


def test_an_endpoint_may_be_a_url(connect, endpoint):
    assert connect(f"http://{endpoint}/").sessions.create(b"a").data == b"a"


def test_tls_and_tokens(connect, tmp_path, tenant):
    authority, pem, key = trustme.CA(), tmp_path / "server.pem", tmp_path / "key"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    key.write_text(run("token", "--new-key"))
    reader, admin = (run("token", "--key-file", key, "--tenant", tenant, "--access", a) for a in ("read", "admin"))
    tls = grpc.ssl_channel_credentials(authority.cert_pem.bytes())

    with serve(tmp_path, "--tls-cert", pem, "--tls-key", pem, "--token-key-file", key) as endpoint:
        files = connect(endpoint, tls=tls, token=admin).container("files")
        files.upload("a", b"secret")
        assert files.download("a") == b"secret"

        tokens = iter([reader, admin])
        files = connect(endpoint, tls=tls, token=lambda: next(tokens)).container("files")
        with pytest.raises(tabledex.PermissionDeniedError):
            files.delete("a")
        assert files.delete("a")

        with pytest.raises(tabledex.UnauthenticatedError):
            connect(endpoint, tls=tls).container("files").stat("a")
        with pytest.raises(tabledex.DisconnectedError, match=r"(?i)handshake"):
            connect(f"https://{endpoint}", token=admin).container("files").delete("a")


def test_a_token_for_one_partition_works_through_its_view(connect, tmp_path, tenant):
    key = tmp_path / "key"
    key.write_text(run("token", "--new-key"))
    sign = ("token", "--key-file", key, "--tenant", tenant, "--access")
    admin, narrow = run(*sign, "admin"), run(*sign, "write", "--collection", "companies", "--partition", "uk")

    with serve(tmp_path, "--token-key-file", key) as endpoint:
        connect(endpoint, token=admin).collection(Company, "companies").apply()
        uk = connect(endpoint, token=narrow).collection(Company, "companies").partition("uk")
        acme = uk.save(Company("Acme", notes="anvils"))
        assert [uk.get(acme.id)] == list(uk.find()) == [hit.item for hit in uk.search("anvil")] == [acme]


def test_round_robin_reaches_every_address(connect, endpoint, proxy):
    with closing(Proxy(endpoint)) as second:
        client = connect(f"ipv4:{proxy.endpoint},{second.endpoint}", round_robin=True)
        for _ in range(1000):  # One address may be slower to connect.
            client.sessions.destroy("none")
            if min(proxy.calls.total(), second.calls.total()) >= 5:
                return
    pytest.fail(f"the calls went {proxy.calls} and {second.calls}")
