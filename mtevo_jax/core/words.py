"""Counts and times as they read in a sentence."""

from datetime import timedelta


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
