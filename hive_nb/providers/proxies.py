"""Gets a connection through an HTTP or SOCKS proxy."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from hive_nb.providers.address import Address, address_of, head_of
from hive_nb.providers.failures import Complaint
from hive_nb.providers.http import proxy_mistakes, verifying_context
from hive_nb.providers.response import Response
from hive_nb.providers.sockets import Socket


class Proxy:
    def __init__(self, url: str, destination: Address, environ: Mapping[str, str]) -> None:
        with proxy_mistakes():
            self._address = address_of(url)
        self._destination = destination
        self._tls = verifying_context(environ) if self._address.scheme == "https" else None
        self._is_socks = self._address.scheme.startswith("socks")
        self.forwards = destination.scheme == "http" and not self._is_socks
        """It reads each request and passes it on, where others open a tunnel."""
        login = self._address.login
        self.headers = {"proxy-authorization": f"Basic {b64encode(b':'.join(login)).decode()}"} if login else {}

    async def connect(self, socket: Socket) -> None:
        """Raises OSError."""
        await socket.connect(self._address.host, self._address.port)
        if self._tls:
            await socket.start_tls(self._tls, self._address.host)
        if self._is_socks:
            await self._open_socks_tunnel(socket)
        elif not self.forwards:
            await self._open_http_tunnel(socket)

    async def _open_http_tunnel(self, socket: Socket) -> None:
        where = self._destination.host_and_port
        socket.write(head_of(f"CONNECT {where}", {"host": where, **self.headers}) + b"\r\n")
        response = Response(socket)
        await response.read_head()
        if response.status == 407:
            raise Complaint("no tunnel was opened", response.status, response.headers)
        if response.status >= 300:
            raise ConnectionError(f"the proxy answered {response.status}")

    async def _open_socks_tunnel(self, socket: Socket) -> None:
        with proxy_mistakes():
            from socksio import SOCKSError, socks5

        talk, login = socks5.SOCKS5Connection(), self._address.login

        async def answer_to(request: Any) -> Any:
            talk.send(request)
            socket.write(talk.data_to_send())
            try:
                return talk.receive_data(await socket.read())
            except SOCKSError as error:
                raise ConnectionError("the proxy does not speak SOCKS 5") from error

        method = socks5.SOCKS5AuthMethod.USERNAME_PASSWORD if login else socks5.SOCKS5AuthMethod.NO_AUTH_REQUIRED
        if (await answer_to(socks5.SOCKS5AuthMethodsRequest([method]))).method != method:
            raise ConnectionError("the proxy takes no password" if login else "the proxy wants a password")
        if login and not (await answer_to(socks5.SOCKS5UsernamePasswordRequest(*login))).success:
            raise ConnectionError("the proxy refused the password")
        where = self._destination.host, self._destination.port
        reply = await answer_to(socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, where))
        if reply.reply_code != socks5.SOCKS5ReplyCode.SUCCEEDED:
            raise ConnectionError(f"the proxy answered {reply.reply_code.name}")
