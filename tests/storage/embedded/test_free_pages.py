import struct

import pytest

from fanq.storage.embedded.sqlite import free_pages
from fanq.storage.embedded.sqlite.database import Corrupt
from fanq.storage.embedded.sqlite.file_format import FIRST_TRUNK_OFFSET, PAGE_BYTES


def listed(tmp_path, following, count):
    """Reads a file of four pages, whose second is a trunk that lists the last two."""
    data = bytearray(4 * PAGE_BYTES)
    struct.pack_into(">I", data, FIRST_TRUNK_OFFSET, 2)
    struct.pack_into(">4I", data, PAGE_BYTES, following, count, 3, 4)
    (tmp_path / "file").write_bytes(data)
    with (tmp_path / "file").open("rb") as file:
        descriptor = file.fileno()
        return [free_pages.leaves(descriptor, *each) for each in free_pages.trunks(descriptor)]


def test_a_trunk_lists_its_pages(tmp_path):
    assert listed(tmp_path, 0, 2) == [(3, 4)]


@pytest.mark.parametrize(("following", "count"), [(2**20, 2), (0, 2 + 2**10), (0, 2 + 2**31)])
def test_a_list_that_reaches_past_its_page_or_the_file_is_damage(tmp_path, following, count):
    with pytest.raises(Corrupt, match="free pages"):
        listed(tmp_path, following, count)
