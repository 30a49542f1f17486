"""The subject and body of a mail message."""

import re
from collections.abc import Callable, Iterator
from typing import Any

_HEADERS = re.compile(rb"(?:From .*\n)?(?:[!-9;-~]++:.*\n(?:[ \t].*\n)*+){2,}+\r?\n")
_MIME = re.compile(
    rb"^(mime-version: *1\.0|content-type: *multipart/|subject:.*=\?[\w-]+\?[bq]\?"
    rb"|content-transfer-encoding: *(base64|quoted-printable|[78]bit))",
    re.IGNORECASE | re.MULTILINE,
)
_DELIVERED = re.compile(rb"^(message-id: *<|return-path: *<|received: *(from|by) )", re.IGNORECASE | re.MULTILINE)


def is_mail(data: bytes) -> bool:
    """Tell whether a document starts with headers that mail software wrote. A memo's From and Subject are not."""
    headers = _HEADERS.match(data)
    return bool(headers and (_MIME.search(headers[0]) or _DELIVERED.search(headers[0])))


def _body_parts(part: Any) -> Iterator[Any]:
    """Yield the text parts that are not attachments, and only one of those that are alternatives."""
    if part.get_content_disposition() == "attachment":
        return
    if not part.is_multipart():
        if part.get_content_maintype() in ("text", "multipart"):  # the second has lost its boundaries
            yield part
        return
    children = [list(_body_parts(child)) for child in part.get_payload()]
    if part.get_content_subtype() == "alternative":  # the plainest comes first
        children = [child for child in children if any(one.get_payload(decode=True).strip() for one in child)][:1]
    for child in children:
        yield from child


def subject_and_body(data: bytes, decode: Callable[[bytes], bytes]) -> bytes:
    """Give them as UTF-8. `decode` does that for a piece that does not truly name its character set."""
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
