"""Ways to damage a file that leave its size as it was."""

import re


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]


def change_a_digit(path):
    """One bit, in a way that leaves a JSON file valid."""
    content = bytearray(path.read_bytes())
    content[re.search(rb"\.\d", content).end() - 1] ^= 1
    path.write_bytes(content)
