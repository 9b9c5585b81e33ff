"""Which names the server answers to, and whether it demands keys."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit


class Access:
    def __init__(self, host: str, allowed_hosts: Sequence[str], require_key: bool | None) -> None:
        if require_key is False and not is_loopback(host):
            raise ValueError(
                f"A server on {host!r} can be reached from other machines, so it needs API keys. "
                "Listen on 127.0.0.1 to do without."
            )
        given = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
        self._names = {host.lower(), *map(_allowed_name, given)}
        self._exposed = not all(map(is_loopback, self._names))
        self._require_key = self._exposed if require_key is None else require_key
        self._everywhere = is_unspecified(host)
        if not is_loopback(host):
            self._names.add(socket.gethostname().lower())

    def needs_key(self, local_address: str = "") -> bool:
        """`local_address` is where a request came in, in case the app was bound more widely."""
        address = _address(local_address)
        return self._require_key or (address is not None and not address.is_loopback)

    def needs_key_to_delete(self, local_address: str = "") -> bool:
        """Also behind a proxy that signs people in itself."""
        return self._exposed or self.needs_key(local_address)

    def answers_to(self, host_header: str) -> bool:
        """Another site's name that is pointed at this machine gets no answer (DNS rebinding)."""
        name = _hostname(host_header)
        if not name:
            return False
        is_own_address = self._everywhere and _address(name) is not None
        return is_own_address or is_loopback(name) or name in self._names


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def is_unspecified(host: str) -> bool:
    address = _address(host)
    return address.is_unspecified if address else not host


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _hostname(authority: str) -> str | None:
    try:
        parts = urlsplit(f"//{authority}")
    except ValueError:
        return None
    return parts.hostname if parts.netloc == authority and "@" not in authority else None


def _allowed_name(text: str) -> str:
    name = text.lower() if _address(text) else _hostname(text)
    if not name or "*" in name:
        raise ValueError(f"{text!r} is not a host name. Give one like 'evals.example.com'.")
    return name
