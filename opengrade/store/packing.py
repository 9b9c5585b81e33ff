"""Compressing a trace's spans together, so that a text takes room once however often it recurs.

A trace is one stream of JSON lines, each a list of spans that arrived together. Zstandard finds a
text again inside a longer prompt or JSON. Traces share nothing, so deleting one deletes its texts.

The stream's end is the *open* block, which is compressed anew when more spans come. To bound that
work, the start of a long stream is *sealed* in blocks. Each is compressed with the text after
it as its dictionary, so the turns that an agent repeats in every prompt are still kept once.
"""

from collections.abc import Iterable, Sequence

import orjson
import zstandard

from opengrade.models.plain import dumps_briefly
from opengrade.models.traces import Span

BLOCK_BYTES = 4 * 2**20
"""Part of the stored format."""
_WORTH_COMPRESSING = 1024
_BYTES_AT_ONCE = 2**19
_LONG = 128 * 2**10
_QUICK = zstandard.ZstdCompressionParameters.from_level(1)
_FAR_SIGHTED = zstandard.ZstdCompressionParameters.from_level(3, window_log=23, hash_log=20)
"""Finds a text again megabytes later, which a long stream needs."""


def to_stream(spans: Sequence[Span]) -> bytes:
    """The line that adds these spans to their trace's stream."""
    fields = [  # orjson is slow on a dataclass with slots
        {
            "trace_id": span.trace_id,
            "span_id": span.span_id,
            "parent_id": span.parent_id,
            "name": span.name,
            "start_ns": span.start_ns,
            "end_ns": span.end_ns,
            "attributes": span.attributes,
            "error": span.error,
        }
        for span in spans
    ]
    return dumps_briefly(fields) + b"\n"


def to_spans(stream: bytes) -> list[Span]:
    """The spans in a stream. Of one that was sent twice, the last stays."""
    fields = {span["span_id"]: span for line in stream.splitlines() for span in orjson.loads(line)}
    return [Span(**span) for span in fields.values()]


def seal(stream: bytes) -> tuple[list[bytes], bytes]:
    """Split a stream into sealed blocks, oldest first, and the text that stays open."""
    sealed, start = [], 0
    while len(stream) - start > 2 * BLOCK_BYTES:
        end = start + BLOCK_BYTES
        following = _dictionary(stream[end : end + BLOCK_BYTES])
        compressor = zstandard.ZstdCompressor(dict_data=following, compression_params=_FAR_SIGHTED)
        sealed.append(compressor.compress(stream[start:end]))
        start = end
    return sealed, stream[start:]


def unseal(sealed: Sequence[bytes], open_text: bytes) -> bytes:
    """The whole stream again."""
    texts = [open_text]
    for block in reversed(sealed):
        following = _dictionary(texts[-1][:BLOCK_BYTES])
        texts.append(zstandard.ZstdDecompressor(following).decompress(block))
    return b"".join(reversed(texts))


def compress_each(texts: Iterable[bytes]) -> list[bytes]:
    """Compress each text by itself. A short one stays as it is.

    One call does many, since each call gives up the GIL and then waits out any busy thread. It
    does not do all, so that the texts are still in the processor's cache.
    """
    blocks: list[bytes] = []
    waiting: list[int] = []
    size = 0
    for text in texts:
        blocks.append(text)
        if len(text) >= _WORTH_COMPRESSING:
            waiting.append(len(blocks) - 1)
            size += len(text)
        if size > _BYTES_AT_ONCE:
            _compress_in_place(blocks, waiting)
            waiting, size = [], 0
    _compress_in_place(blocks, waiting)
    return blocks


def _compress_in_place(texts: list[bytes], positions: list[int]) -> None:
    short = [at for at in positions if len(texts[at]) <= _LONG]
    long = [at for at in positions if len(texts[at]) > _LONG]
    for parameters, some in ((_QUICK, short), (_FAR_SIGHTED, long)):
        if some:
            compressor = zstandard.ZstdCompressor(compression_params=parameters)
            frames = compressor.multi_compress_to_buffer([texts[at] for at in some])
            for number, at in enumerate(some):
                texts[at] = frames[number].tobytes()


def decompress_each(blocks: list[bytes]) -> list[bytes]:
    """Undo `compress_each`."""
    long = [at for at, block in enumerate(blocks) if block.startswith(zstandard.FRAME_HEADER)]
    texts = blocks.copy()
    if long:
        found = zstandard.ZstdDecompressor().multi_decompress_to_buffer([blocks[at] for at in long])
        for number, at in enumerate(long):
            texts[at] = found[number].tobytes()
    return texts


def _dictionary(text: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(text, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
