"""Query a DRM device's memory, as any program would. As a script, it queries i915."""

import ctypes
import fcntl
import struct
import sys
from pathlib import Path

XE_DEVICE_QUERY, I915_QUERY = 0xC0286440, 0xC0106479
REGION_BYTES = 88


def query_xe(path, query=1, size=0, data=0):
    arguments = bytearray(struct.pack("QIIQ16x", 0, query, size, data))
    with Path(path).open("r+b", buffering=0) as device:
        fcntl.ioctl(device, XE_DEVICE_QUERY, arguments)
    return struct.unpack_from("12xI", arguments)[0]


def query_i915(path, query=4, size=0, data=0):
    item = ctypes.create_string_buffer(struct.pack("QiIQ", query, size, 0, data))
    with Path(path).open("rb", buffering=0) as device:
        fcntl.ioctl(device, I915_QUERY, struct.pack("IIQ", 1, 0, ctypes.addressof(item)))
    return struct.unpack_from("8xi", item)[0]


def get_memory_mib(query, path):
    response = ctypes.create_string_buffer(query(path))
    query(path, size=len(response), data=ctypes.addressof(response))
    (count,) = struct.unpack_from("I", response)
    header = 8 if query is query_xe else 16
    regions = (
        struct.unpack_from("H6xQ", response, header + n * REGION_BYTES) for n in range(count)
    )
    return dict(regions)[1] >> 20


if __name__ == "__main__":
    print(get_memory_mib(query_i915, sys.argv[1]))
