import asyncio
import uuid
from contextlib import ExitStack, closing

import pytest

import tabledex
from blocking import Blocking
from models import Company
from proxy import Proxy
from server import serve


@pytest.fixture(scope="session")
def endpoint(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("server")) as address:
        yield address


@pytest.fixture
def tenant():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=["sync", "asyncio"])
def connect(request, tenant):
    """Makes clients of each kind in turn, so that every test that uses it runs twice."""
    with asyncio.Runner() as runner, ExitStack() as clients:

        def make(endpoint, **options):
            options = {"tenant": tenant} | options
            if request.param == "sync":
                return clients.enter_context(tabledex.Client(endpoint, **options))
            return clients.enter_context(closing(Blocking(runner, tabledex.AsyncClient(endpoint, **options))))

        yield make


@pytest.fixture
def client(connect, endpoint):
    return connect(endpoint)


@pytest.fixture
def companies(client):
    collection = client.collection(Company, "companies")
    collection.apply()
    return collection


@pytest.fixture
def proxy(endpoint):
    with closing(Proxy(endpoint)) as proxy:
        yield proxy
