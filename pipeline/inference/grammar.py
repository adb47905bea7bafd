"""What a search may write."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grammar:
    """Two regular expressions: a token must match `alphabet`, and a whole continuation `shape`.

    In both, U+FFFD is a byte of a character that takes several tokens.
    """

    alphabet: str
    shape: str
    max_tokens: int
