"""Where every use of the package starts."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import grpc

from .._channel import ChannelOptions, Route
from .._mapper import M, Mapper
from .blobs import AsyncContainer
from .collection import AsyncCollection
from .connection import AsyncConnection, Link
from .sessions import AsyncSessions


class AsyncClient:
    """A connection to Tabledex, which opens on first use. Make one and share it.

    Args:
        endpoint: `host:port`, any other gRPC target, or a URL. An `https://` URL turns on TLS.
        tenant: By default the token's, or "default".
        token: Sent with every call, with or without TLS. A function is asked for it each time.
        tls: True to trust gRPC's usual authorities, or the result of `grpc.ssl_channel_credentials`.
        timeout: Seconds for each call with its retries, and for each wait on a stream.
        round_robin: Spreads calls over every address that the endpoint resolves to.
        channel_options: Further gRPC channel arguments.
    """

    def __init__(
        self,
        endpoint: str = "127.0.0.1:50051",
        *,
        tenant: str = "",
        token: str | Callable[[], str] | None = None,
        tls: bool | grpc.ChannelCredentials = False,
        timeout: float = 30,
        round_robin: bool = False,
        channel_options: ChannelOptions = (),
    ) -> None:
        link = Link(Route.to(endpoint, tls, round_robin, channel_options))
        self._connection = AsyncConnection(link, tenant, timeout, token)

    def with_options(self, *, tenant: str | None = None, timeout: float | None = None) -> Self:
        """Returns a client with another tenant or timeout, which shares this one's connection."""
        view, own = copy.copy(self), self._connection
        view._connection = replace(
            own, tenant=own.tenant if tenant is None else tenant, timeout=own.timeout if timeout is None else timeout
        )
        return view

    def collection(self, model: type[M], name: str) -> AsyncCollection[M]:
        """Ties a model to the named collection. It checks the model, and makes no call."""
        return AsyncCollection(self._connection, Mapper(model), name)

    def container(self, name: str) -> AsyncContainer:
        """Returns the named container of blobs, which the first upload makes."""
        return AsyncContainer(self._connection, name)

    @property
    def sessions(self) -> AsyncSessions:
        return AsyncSessions(self._connection)

    async def close(self) -> None:
        """Ends the connection and the calls in progress. A later call connects again."""
        await self._connection.link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
