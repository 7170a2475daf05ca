"""Incremental parsing of a list response."""

import json
from itertools import batched

import pytest

from stoker.kube.list_stream import parse_list

ITEMS = [{"name": f"größe-{index}", "items": ['],{"items":[']} for index in range(5)]
METADATA = {"resourceVersion": "7"}


async def parse_in_chunks(text, chunk_size):
    async def generate_chunks():
        for chunk in batched(text.encode(), chunk_size, strict=False):
            yield bytes(chunk)

    return [page async for page in parse_list(generate_chunks(), page_size=2)]


@pytest.mark.parametrize("chunk_size", [1, 7, 10_000])
@pytest.mark.parametrize("items_first", [False, True])
async def test_pages_do_not_depend_on_chunk_boundaries_or_key_order(chunk_size, items_first):
    listing = {"metadata": METADATA, "items": ITEMS}
    text = json.dumps(listing, ensure_ascii=False, sort_keys=items_first)

    pages = await parse_in_chunks(text, chunk_size)

    assert [page["items"] for page in pages] == [ITEMS[:2], ITEMS[2:4], ITEMS[4:]]
    assert pages[-1]["metadata"] == METADATA


async def test_truncated_list_raises():
    text = json.dumps({"metadata": METADATA, "items": ITEMS})

    for length in range(len(text)):
        with pytest.raises(json.JSONDecodeError):
            await parse_in_chunks(text[:length], 16)
