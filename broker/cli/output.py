"""What commands print. Text from messages is shown, never obeyed by the terminal."""


def printable(text: str) -> str:
    """One line, with control characters (escapes, line breaks, bidi marks) spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
