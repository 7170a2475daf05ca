"""Incremental parsing of an unpaginated list response, which can exceed the memory limit."""

import codecs
import json
import re
from collections.abc import AsyncGenerator, AsyncIterable

from stoker.api.base import Object

_ITEMS_START = re.compile(r'"items"\s*:\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")


async def parse_list(chunks: AsyncIterable[bytes], page_size: int) -> AsyncGenerator[Object]:
    """Yield the list in `chunks` as pages of at most `page_size` items.

    Only the last page has `metadata`: in a list of custom resources it follows the items.
    Raises ValueError if the response is truncated or malformed.
    """
    utf8_decoder, json_decoder = codecs.getincrementaldecoder("utf-8")(), json.JSONDecoder()
    prefix = buffer = ""
    items: list[Object] = []
    async for chunk in chunks:
        buffer += utf8_decoder.decode(chunk)
        if not prefix:
            if not (start := _ITEMS_START.search(buffer)):
                continue
            prefix, buffer = buffer[: start.end()], buffer[start.end() :]
        offset = 0
        while separator := _SEPARATOR.match(buffer, offset):
            offset = separator.end()
            try:
                item, offset = json_decoder.raw_decode(buffer, offset)
            except json.JSONDecodeError:
                break  # An incomplete item, or the closing bracket.
            items.append(item)
            if len(items) == page_size:
                yield {"items": items}
                items = []
        buffer = buffer[offset:]
    yield json.loads(prefix + buffer) | {"items": items}
