"""Encryption at rest.

A store has a random data key, which it keeps wrapped by the operator's master key. Rotating the
master key therefore rewrites one value.
"""

import hmac
import os
from functools import lru_cache
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_BYTES = 32
_SALT_BYTES = 12
HEADER_BYTES = _SALT_BYTES + 8
OVERHEAD_BYTES = HEADER_BYTES + 16
UNREADABLE = (InvalidTag, ValueError)
"""What `Cipher.open` raises for a value that is damaged, or cut short."""


class Cipher:
    """AES-256-GCM. A sealed value is a salt, a counter, the ciphertext and the tag.

    Each instance encrypts under its own subkey, named by the salt, and counts its nonces. Random
    nonces under one key would wear out within weeks of heavy load.
    """

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._salt = os.urandom(_SALT_BYTES)
        self._nonces = count()
        self._subkey = lru_cache(1024)(lambda salt: AESGCM(hmac.digest(key, salt, "sha256")))
        self._encrypt = self._subkey(self._salt).encrypt

    def wrap(self, master_key: bytes) -> bytes:
        return Cipher(master_key).seal(self._key)

    def secret(self, purpose: str) -> bytes:
        return hmac.digest(self._key, f"secret for the {purpose}".encode(), "sha256")

    def seal(self, data: bytes) -> bytes:
        nonce = next(self._nonces).to_bytes(8)
        return b"".join((self._salt, nonce, self._encrypt(nonce, data, None)))

    def key_and_nonce(self, sealed: bytes) -> tuple[bytes, bytes]:
        """What AES-GCM was given to make `sealed`."""
        key = hmac.digest(self._key, sealed[:_SALT_BYTES], "sha256")
        return key, sealed[_SALT_BYTES:HEADER_BYTES]

    def open(self, sealed: bytes) -> bytes:
        salt, nonce = sealed[:_SALT_BYTES], sealed[_SALT_BYTES:HEADER_BYTES]
        return self._subkey(salt).decrypt(nonce, memoryview(sealed)[HEADER_BYTES:], None)
