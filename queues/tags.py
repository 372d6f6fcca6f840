"""The rules for a queue's tags."""

import re

from fanq.queues import errors, limits

_is_key = re.compile(r"(?!(?i:aws):)[\w .:/=+@-]{1,128}").fullmatch
_is_value = re.compile(r"[\w .:/=+@-]{0,256}").fullmatch


def checked_tags(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > limits.TAGS:
        raise errors.invalid_parameter(f"A queue can have at most {limits.TAGS} tags.")
    for key, value in tags.items():
        if not _is_key(key) or not _is_value(value):
            raise errors.invalid_parameter(
                f"Invalid tag '{key[:128]}'. Keys have 1 to 128 characters and values up to 256: "
                "letters, digits, spaces and _ . : / = + - @. Keys cannot start with 'aws:'."
            )
    return tags
