"""What only the asyncio client does. The other tests run on both clients."""

import asyncio
from dataclasses import dataclass

import pytest

from proxy import stall
from tabledex import AsyncClient, Client, Model, Save


@dataclass
class Counter(Model):
    value: int = 0
    saves: int = 0

    async def before_save(self):
        await asyncio.sleep(0)
        self.saves += 1


def test_concurrent_updates_with_coroutines_all_count(endpoint, tenant):
    client = AsyncClient(endpoint, tenant=tenant)

    async def add_one(counter):
        await asyncio.sleep(0)
        counter.value += 1

    async def scenario():
        async with client:
            counters = client.collection(Counter, "counters")
            await counters.apply()
            await counters.save(Counter(id="c"))
            await asyncio.gather(*(counters.update("c", add_one) for _ in range(8)))
            return await counters.get("c")

    assert asyncio.run(scenario()) == Counter(8, saves=9, id="c")


def test_sources_may_be_asynchronous(endpoint, tenant):
    async def slowly(*items):
        for item in items:
            await asyncio.sleep(0)
            yield item

    async def scenario():
        async with AsyncClient(endpoint, tenant=tenant) as client:
            counters, files = client.collection(Counter, "counters"), client.container("files")
            await counters.apply()
            await counters.bulk_write(slowly(Save(Counter()), Save(Counter())))
            await files.upload("a", slowly(b"an", b"vil"))
            return await counters.count(), await files.download("a")

    assert asyncio.run(scenario()) == (2, b"anvil")


def test_a_caller_can_cancel_a_stream(proxy):
    async def scenario():
        async with AsyncClient(proxy.endpoint) as client, asyncio.timeout(0.3):
            await anext(client.collection(Counter, "counters").find())

    proxy.plan("Query", stall)
    with pytest.raises(TimeoutError):
        asyncio.run(scenario())


def test_the_blocking_client_refuses_a_coroutine_rather_than_skip_it(endpoint):
    with Client(endpoint) as client, pytest.raises(TypeError, match=r"Counter\.before_save is a coroutine"):
        client.collection(Counter, "counters").save(Counter())
