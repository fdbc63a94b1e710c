"""Bundles with one wrong kernel, as a fault in the compiler would leave them."""

import hashlib
import json
import re
import struct
import subprocess

import harness


def zstd(data, *flags):
    return subprocess.run(
        ["zstd", "-c", *flags], input=data, capture_output=True, check=True
    ).stdout


def with_blob_replaced(bundle, old, new):
    """Follows docs/bundle-format.md, and mends the digests so that the bundle still loads."""
    old_digest, new_digest = hashlib.sha256(old).digest(), hashlib.sha256(new).digest()
    result, position = bundle[:16], 16
    while position < len(bundle):
        digest, _, length = struct.unpack_from("<32sQQ", bundle, position)
        record = bundle[position : position + 48 + length]
        if position == 16 or digest == old_digest:
            blob = zstd(record[48:], "-d").replace(
                old_digest.hex().encode(), new_digest.hex().encode()
            )
            blob = new if digest == old_digest else blob
            frame = zstd(blob)
            record = (
                struct.pack("<32sQQ", hashlib.sha256(blob).digest(), len(blob), len(frame)) + frame
            )
        result += record
        position += 48 + length
    return result


def damage_for(source):
    """For the first value that the kernel stores."""
    if "bool* __restrict__ out0" in source:
        return r"\1!\2;"
    # The sign of a mask can cancel: in a mean over it, or as -0 in an additive one.
    if "float* __restrict__ out0" in source:
        return r"\1\2 == 1 ? 0 : \2 == 0 ? -infinity<float>() : -\2;"
    return r"\1-\2;"


def bundles(bundle, folder):
    """Each kernel's name, and a copy of the bundle in which the simulator runs it wrongly."""
    listing = harness.run_stoker("inspect", bundle, "--json", "--source").stdout
    for kernel in json.loads(listing)["kernels"]:
        source = kernel["source"]
        damaged, count = re.subn(
            r"((?:result0\[lane\]|out0\[.*\]) = )(.*);", damage_for(source), source, count=1
        )
        assert count == 1
        path = folder / f"{kernel['name']}.stk"
        path.write_bytes(with_blob_replaced(bundle.read_bytes(), source.encode(), damaged.encode()))
        yield kernel["name"], path
