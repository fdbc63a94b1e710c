"""The API's bodies, written from docs/cache-formats.md and not from the server's code."""

import hashlib
import struct
from collections.abc import Iterable, Mapping, Sequence

BLOCK = 128 << 10


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def integer(value: int) -> bytes:
    return struct.pack("<Q", value)


def sized(data: bytes) -> bytes:
    return integer(len(data)) + data


def counted(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return integer(len(listed)) + b"".join(listed)


def frame(data: bytes) -> bytes:
    """A zstd frame of blocks that are not compressed."""
    pieces = [b"\x28\xb5\x2f\xfd\x00\x38"]
    for start in range(0, len(data) or 1, BLOCK):
        block = data[start : start + BLOCK]
        pieces += [(len(block) << 3 | (start + BLOCK >= len(data))).to_bytes(3, "little"), block]
    return b"".join(pieces)


def key_list(keys: Iterable[bytes]) -> bytes:
    return b"STKK" + integer(1) + counted(keys)


def batch(entries: Mapping[bytes, Sequence[bytes]]) -> bytes:
    digests = {
        blob: digest(blob) for blob in {blob for blobs in entries.values() for blob in blobs}
    }

    def record(key: bytes) -> bytes:
        blobs = counted(digests[blob] + integer(len(blob)) for blob in entries[key])
        body = b"STKE" + integer(1) + key + blobs
        return sized(body + digest(body)) + counted([])

    frames = sorted(name + sized(frame(blob)) for blob, name in digests.items())
    return (
        b"STKB" + integer(1) + counted(map(record, sorted(entries))) + counted(frames) + counted([])
    )
