"""Writes a reply exactly as given. aiohttp's own responses add headers and re-encode others."""

import asyncio
from http import HTTPStatus

from aiohttp import web

from proxy.model import Reply

_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}
_NO_BODY = frozenset({204, 304})
# Up to here one write of a copy is cheaper than two writes.
_SMALL_BODY = 16 * 1024


class ExactResponse(web.StreamResponse):
    def __init__(self, reply: Reply, extra: bytes, *, timeout: float, close: bool = False) -> None:
        """`extra` holds header lines to add. `timeout` bounds how long the app may take to read."""
        super().__init__(status=reply.status)
        self._reply, self._extra, self._timeout, self._closing = reply, extra, timeout, close

    @property
    def keep_alive(self) -> bool:
        return not self._closing

    async def prepare(self, request: web.BaseRequest) -> None:
        reply = self._reply
        del self._reply  # aiohttp keeps a connection's last response for as long as the connection is open.
        if (transport := request.transport) is None or transport.is_closing():
            raise ConnectionResetError
        self._closing = self._closing or not request.keep_alive
        bodiless = request.method == "HEAD" or reply.status in _NO_BODY
        head, body = self._head(reply, bodiless, request.version < (1, 1)), b"" if bodiless else reply.body
        if len(body) <= _SMALL_BODY:
            transport.write(head + body)
        else:
            transport.writelines((head, body))
        if transport.get_write_buffer_size():
            try:
                async with asyncio.timeout(self._timeout):
                    await request.writer.drain()
            except TimeoutError:
                transport.abort()

    async def write_eof(self, data: bytes = b"") -> None:
        """`prepare` wrote it all."""

    def _head(self, reply: Reply, bodiless: bool, http_10: bool) -> bytes:
        lines = [b"HTTP/1.1 %d %b\r\n" % (reply.status, reply.reason or _PHRASES.get(reply.status, b""))]
        has_length = bodiless
        for header in reply.headers:
            name = header[0].lower()
            # Only the proxy speaks in Psp-* headers, so that the app can trust them.
            if not name.startswith(b"psp-"):
                has_length = has_length or name == b"content-length"
                lines.append(b"%b: %b\r\n" % header)
        if not has_length:
            lines.append(b"Content-Length: %d\r\n" % len(reply.body))
        if self._closing or http_10:
            lines.append(b"Connection: close\r\n" if self._closing else b"Connection: keep-alive\r\n")
        lines += (self._extra, b"\r\n")
        return b"".join(lines)
