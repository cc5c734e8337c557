"""Who may call. With no tokens, only programs on this machine: not a web page that someone has open on it."""

import hmac
import ipaddress
from dataclasses import dataclass

from aiohttp import web

from ..schemas.errors import InvalidInput

TOKEN, ADMIN_TOKEN = "SHELFWISE_TOKEN", "SHELFWISE_ADMIN_TOKEN"
_SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    """`token` is for events and requests. `admin_token` may also read what the service has stored."""

    token: str | None = None
    admin_token: str | None = None

    def check_binding(self, host: str) -> None:
        tokens = {TOKEN: self.token, ADMIN_TOKEN: self.admin_token}
        if not any(tokens.values()) and is_loopback(host):
            return
        for name, token in tokens.items():
            if len(token or "") < _SHORTEST_TOKEN or not (token or "").isascii():
                raise InvalidInput(
                    f"set {name} to at least {_SHORTEST_TOKEN} ASCII characters, such as `openssl rand -hex 24` "
                    "gives: both tokens are needed on any address but loopback, or if either is set"
                )
        if self.token == self.admin_token:
            raise InvalidInput(f"{TOKEN} and {ADMIN_TOKEN} must differ")

    def check(self, request: web.Request, admin: bool) -> None:
        if self.token:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            allowed = [self.admin_token] if admin else [self.token, self.admin_token]
            if scheme.lower() != "bearer" or not any(_same(given.strip(), token or "") for token in allowed):
                raise web.HTTPUnauthorized(
                    text=f"send `Authorization: Bearer <token>`, with the value of {ADMIN_TOKEN if admin else TOKEN}",
                    headers={"WWW-Authenticate": "Bearer"},
                )
            return
        host = request.host
        if not host.startswith("127.0.0.1:") and not is_loopback(
            host if host.endswith("]") else host.rsplit(":", 1)[0]
        ):
            raise web.HTTPForbidden(text="without tokens, this service answers only to a loopback host name")
        origin = request.headers.get("Origin")
        if origin is not None and origin != f"http://{host}":
            raise web.HTTPForbidden(text="a web page from another origin may not call this service")


def _same(given: str, token: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, token)
