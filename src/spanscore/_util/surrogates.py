"""Half of a surrogate pair, which JSON can spell and neither UTF-8 nor protobuf can carry."""


def encodable(text: str) -> str:
    """The text with "?" in place of each half."""
    return text.encode(errors="replace").decode()
