"""A float32 as a file should show it."""

from typing import Any

import numpy as np


def shortest(value: Any) -> float:
    """The shortest decimal that reads back as the same float32."""
    return float(str(np.float32(value)))
