"""Short content hashes of JSON values, such as manifests."""

import hashlib
import json


def compute_digest(value: object) -> str:
    """Return the first 16 hex digits of the SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
