"""One end of an HTTP/1.1 connection, for a proxy that has to know where each message stops."""

import asyncio
import ssl
from collections.abc import AsyncIterator

import h11

_CHUNK_BYTES = 1 << 16
_MAX_HELLO_BYTES = 1 << 16

_HOP_BY_HOP = (b"connection", b"keep-alive", b"te", b"upgrade", b"expect", b"host")


class Denied(Exception):
    """What the proxy answers in the destination's place."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Peer:
    def __init__(
        self, http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.http, self.reader, self.writer = http, reader, writer

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_CHUNK_BYTES))
        return event

    async def response(self) -> h11.Response:
        while isinstance(event := await self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionResetError
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield event.data

    async def tunnelled(self) -> AsyncIterator[bytes]:
        """All that it sends once HTTP is over."""
        yield self.http.trailing_data[0]
        while chunk := await self.reader.read(_CHUNK_BYTES):
            yield chunk

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    async def deny(self, denied: Denied) -> None:
        """The reason is in the status line too, which is all that most clients show of a failed CONNECT."""
        if self.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            why = str(denied).encode("ascii", "replace")
            headers = [
                ("Content-Type", "text/plain"),
                ("Content-Length", str(len(why) + 1)),
                ("Connection", "close"),
            ]
            head = h11.Response(status_code=denied.status, reason=why, headers=headers)
            await self.send(head)
            await self.write(why + b"\n")


async def read_tls_hello(chunks: AsyncIterator[bytes]) -> tuple[str | None, bytes]:
    """The name of the server that a TLS client asks for, if any, and the bytes that were read for it."""
    names: list[str | None] = []
    context, incoming, read = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO(), bytearray()
    context.sni_callback = lambda connection, name, context: names.append(name)
    reader = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)  # Its answers go nowhere.
    async for chunk in chunks:
        read += chunk
        incoming.write(chunk)
        try:
            reader.do_handshake()
        except ssl.SSLError as error:  # It has no certificate, so it always fails.
            if names or len(read) > _MAX_HELLO_BYTES or not isinstance(error, ssl.SSLWantReadError):
                break
    return names[0] if names else None, bytes(read)


def passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    """Its headers, less those meant for the proxy. A connection carries one request, so each is checked."""
    headers = message.headers.raw_items()
    chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    # A message with two lengths could end in one place for us and in another for the next proxy.
    dropped = {*_HOP_BY_HOP, b"content-length"} if chunked else set(_HOP_BY_HOP)
    kept = [(n, v) for n, v in headers if n.lower() not in dropped and not n.lower().startswith(b"proxy-")]
    return [*kept, (b"Connection", b"close")]
