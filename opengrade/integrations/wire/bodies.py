"""Turning a reply's bytes into its events, whether it was whole or streamed."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from opengrade.integrations.wire.formats.parts import Json, mappings, parse_json
from opengrade.models.server_sent import lines_of, server_sent_events

MAX_BODY_BYTES = 256 * 2**20
"""A larger request or reply is passed on unread."""
_GZIP_FORMAT = zlib.MAX_WBITS | 16
_PIECE_BYTES = 2**12
_AWS_EVENTS = "application/vnd.amazon.eventstream"
_AWS_PRELUDE = struct.Struct(">III")
_AWS_CHECKSUM_BYTES = 4


def decompressed(data: bytes, encoding: str) -> bytes:
    """Undo a `Content-Encoding`. What is cut short or too large gives as much as can be read."""
    if encoding == "gzip":  # Nearly always, and httpx takes ten times as long over a short reply.
        try:
            return zlib.decompressobj(_GZIP_FORMAT).decompress(data, MAX_BODY_BYTES)
        except zlib.error:
            return b""
    import httpx

    pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
    plain = bytearray()
    with suppress(httpx.DecodingError):
        response = httpx.Response(200, headers={"content-encoding": encoding}, content=pieces)
        for piece in response.iter_bytes():
            plain += piece
            if len(plain) > MAX_BODY_BYTES:
                break
    return bytes(plain)


def events_in(body: bytes, content_type: str) -> list[Json]:
    """The objects in JSON, JSON Lines, server-sent events or AWS's event stream."""
    if content_type.startswith(_AWS_EVENTS):
        return _objects(_aws_payloads(body))
    try:
        return mappings(parse_json(body))
    except ValueError:
        lines = lines_of(body.decode("utf-8-sig", errors="replace"))
    return _objects(data.lstrip() for _, data in server_sent_events(lines)) or _objects(lines)


def _objects(texts: Iterable[str | bytes]) -> list[Json]:
    """Parse each text, less those that are no JSON object, such as `[DONE]` or a cut line."""
    objects = []
    for text in texts:
        try:
            value = parse_json(text)
        except ValueError:
            continue
        if isinstance(value, dict):
            objects.append(value)
    return objects


def _aws_payloads(body: bytes) -> Iterator[bytes]:
    """Each frame has its length, its headers' length, a checksum, headers, payload and checksum."""
    start = 0
    while start + _AWS_PRELUDE.size <= len(body):
        length, header_length, _ = _AWS_PRELUDE.unpack_from(body, start)
        if length < _AWS_PRELUDE.size + _AWS_CHECKSUM_BYTES:
            return
        yield body[start + _AWS_PRELUDE.size + header_length : start + length - _AWS_CHECKSUM_BYTES]
        start += length
