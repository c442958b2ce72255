"""Compressed state comes back unchanged, and cannot expand without limit."""

import random
import zlib

import pytest

from gateway.core.compression import compress, decompress


@pytest.mark.parametrize("size", [0, 1, 100, 191, 192, 193, 100_000])
def test_any_data_comes_back_unchanged(size):
    for data in (b"a" * size, random.Random(size).randbytes(size)):
        assert decompress(compress(data)) == data


@pytest.mark.parametrize("data", [b"", b"not zlib", zlib.compress(b"some text")[:-2], zlib.compress(b"a" * 100_000)])
def test_data_that_is_damaged_or_expands_too_much_gives_nothing(data):
    assert decompress(data) == b""
