"""Recognises mail messages among documents, and extracts their subject and body."""

import re
from collections.abc import Callable, Iterator
from typing import Any

_HEADER_BLOCK = re.compile(rb"(?:From .*\n)?(?:[!-9;-~]++:.*\n(?:[ \t].*\n)*+){2,}+\r?\n")
_MIME_HEADER = re.compile(
    rb"^(mime-version: *1\.0|content-type: *multipart/|subject:.*=\?[\w-]+\?[bq]\?"
    rb"|content-transfer-encoding: *(base64|quoted-printable|[78]bit))",
    re.IGNORECASE | re.MULTILINE,
)
_DELIVERY_HEADER = re.compile(rb"^(message-id: *<|return-path: *<|received: *(from|by) )", re.IGNORECASE | re.MULTILINE)


def is_mail(data: bytes) -> bool:
    """Tell whether a document starts with headers that mail software wrote. A memo's From and Subject do not count."""
    headers = _HEADER_BLOCK.match(data)
    return bool(headers and (_MIME_HEADER.search(headers[0]) or _DELIVERY_HEADER.search(headers[0])))


def _body_parts(part: Any) -> Iterator[Any]:
    """Yield the text parts that are not attachments. Of alternatives, yield only the first that is not empty."""
    if part.get_content_disposition() == "attachment":
        return
    if not part.is_multipart():
        if part.get_content_maintype() in ("text", "multipart"):  # Such a multipart has lost its boundaries.
            yield part
        return
    parts_by_child = [list(_body_parts(child)) for child in part.get_payload()]
    if part.get_content_subtype() == "alternative":  # The plainest alternative comes first.
        parts_by_child = [parts for parts in parts_by_child if any(map(_has_text, parts))][:1]
    for parts in parts_by_child:
        yield from parts


def _has_text(part: Any) -> bool:
    return bool(part.get_payload(decode=True).strip())


def subject_and_body(data: bytes, decode: Callable[[bytes], bytes]) -> bytes:
    """Return a message's subject and body as UTF-8. `decode` converts a piece whose charset is absent or wrong."""
    import email.errors
    import email.header

    def as_utf8(piece: bytes | str, charset: str | None) -> bytes:
        if isinstance(piece, str):
            return piece.encode(errors="replace")
        try:
            return piece.decode(charset or "ascii").encode()
        except (LookupError, ValueError):
            return decode(piece)

    message = email.message_from_bytes(data)
    try:
        subject = email.header.decode_header(message.get("subject", ""))
    except email.errors.HeaderParseError:
        subject = [(str(message["subject"]), None)]
    parts = [as_utf8(part.get_payload(decode=True), part.get_content_charset()) for part in _body_parts(message)]
    return b"\n".join([b"".join(as_utf8(*piece) for piece in subject), *parts])
