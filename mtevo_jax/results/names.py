"""Users' names, made safe for a path or a spreadsheet."""

import hashlib
import re
from functools import lru_cache

# Windows keeps these for devices, whatever follows a dot.
RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)")


@lru_cache(maxsize=4096)
def file_name(name: str) -> str:
    """Different names give different files, even where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    if plain == name and not RESERVED.fullmatch(plain):
        return plain
    return f"{plain or 'x'}_{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def cell_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from reading the text as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "'")) else text
