"""Accepts HTTP connections, and keeps so few that the store and the broker never lack a descriptor.

When there are too many the oldest is closed, rather than the newest refused. So whoever opens
connections and leaves them idle cannot keep a real client out.
"""

import asyncio
import contextlib
import errno
import resource
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from typing import NoReturn

from streamhmm.base.errors import StreamHMMError

_MOST_CONNECTIONS = 128
_BACKLOG = 1024
_RETRY_SECONDS = 0.1
_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


@contextlib.contextmanager
def listening(host: str, port: int) -> Iterator[list[socket.socket]]:
    """A socket for each of the host's addresses that this machine has."""
    with contextlib.ExitStack() as resources:
        sockets, failure = [], None
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            for family, *_, address in dict.fromkeys(found):
                try:
                    server = socket.create_server(address, family=family, backlog=_BACKLOG)
                except OSError as error:
                    if error.errno not in _NO_SUCH_ADDRESS:
                        raise
                    failure = error
                else:
                    server.setblocking(False)
                    sockets.append(resources.enter_context(server))
            if failure and not sockets:
                raise failure
        except OSError as error:
            raise StreamHMMError(f"cannot serve --http: {error.strerror or error}") from error
        yield sockets


@contextlib.asynccontextmanager
async def accepting(
    sockets: list[socket.socket], protocol: Callable[[], asyncio.Protocol]
) -> AsyncIterator[None]:
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    share = descriptors // (4 * len(sockets))
    most = share if 0 < share < _MOST_CONNECTIONS else _MOST_CONNECTIONS
    tasks = [asyncio.create_task(_accept(server, protocol, most)) for server in sockets]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _accept(
    server: socket.socket, protocol: Callable[[], asyncio.Protocol], most: int
) -> NoReturn:
    loop = asyncio.get_running_loop()
    connections: list[tuple[socket.socket, asyncio.Transport]] = []
    while True:
        try:
            client, _ = await loop.sock_accept(server)
            transport, _ = await loop.connect_accepted_socket(protocol, client)
        except OSError:
            await asyncio.sleep(_RETRY_SECONDS)
            continue
        # By the socket, since a transport that is closing stays open for a client that never reads.
        connections = [each for each in connections if each[0].fileno() >= 0]
        if len(connections) >= most:
            connections.pop(0)[1].abort()
        connections.append((client, transport))
