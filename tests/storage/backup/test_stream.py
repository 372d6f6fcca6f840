from io import BytesIO

import pytest

from fanq.core.errors import SetupError
from fanq.core.records import Record
from fanq.storage.backup.stream import End, Records, Writer, read_parts

KEY = bytes(32)
PARTS = [Records([Record("shelf", key, b"a secret")]) for key in "ab"] + [End(7)]


def pieces():
    """The signature and each frame."""
    file = BytesIO()
    writer = Writer(file, KEY)
    ends = [file.tell()]
    for part in PARTS:
        writer.write(part)
        ends.append(file.tell())
    return [file.getvalue()[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def read(data, key=KEY):
    return list(read_parts(BytesIO(data), key))


def test_parts_come_back_and_are_not_legible():
    data = b"".join(pieces())
    assert read(data) == PARTS
    assert b"secret" not in data
    assert b"shelf" not in data


def test_any_cut_or_changed_byte_is_noticed():
    data = b"".join(pieces())
    for at in range(len(data)):
        for spoilt in data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]:
            with pytest.raises(SetupError):
                read(spoilt)


def test_frames_that_are_missing_out_of_order_foreign_or_extra_are_noticed():
    signature, first, second, end = pieces()
    for frames in (
        [first, end],
        [second, first, end],
        [first, pieces()[2], end],
        [first, second, end, end],
    ):
        with pytest.raises(SetupError, match="damaged"):
            read(signature + b"".join(frames))


def test_a_refusal_says_what_is_wrong():
    data = b"".join(pieces())
    for spoilt, key, reason in (
        (data, b"k" * 32, "another key"),
        (data[:-1], KEY, "cut short"),
        (data.replace(b"backup 1", b"backup 2"), KEY, "newer format"),
        (b"PK\3\4", KEY, "not a fanq backup"),
    ):
        with pytest.raises(SetupError, match=reason):
            read(spoilt, key)
