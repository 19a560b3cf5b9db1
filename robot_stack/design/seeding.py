"""Random numbers that depend only on a key, so that a resumed study draws what an unbroken one would."""

import hashlib
import json
import random
from collections.abc import Callable


def seeded(*key: object) -> Callable[[], float]:
    """Python promises the same `random()` sequence in every release, and nothing of its other methods."""
    return random.Random(int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest(), "big")).random
