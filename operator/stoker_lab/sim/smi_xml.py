"""Parse nvidia-smi's XML, whether it was saved on any OS or pasted from a terminal."""

import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

MAX_TAGS = 250_000
MAX_DEPTH = 32

_START, _END = "<nvidia_smi_log>", "</nvidia_smi_log>"
# In place of a value, nvidia-smi prints N/A or NVML's error text. Users also redact values.
_NO_VALUE = re.compile(
    r"N/A|Not Supported|Unknown Error|Insufficient Perm|Function Not Found|Invalid Argument"
    r"|deprecated|GPU is lost|requires|redacted|removed",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(?:MiB|MB|MHz|W|C|%|x)?")


def parse_report(content: str) -> Element:
    """Return the report's root, ignoring a prompt or warning around it. Raises ValueError."""
    if content.count("<") > MAX_TAGS:
        raise ValueError(f"it has more than {MAX_TAGS} tags")
    before, start_tag, rest = content.partition(_START)
    body, end_tag, after = rest.partition(_END)
    if not start_tag:
        raise ValueError(f"it has no {_START} element")
    if not end_tag:
        raise ValueError(f"it is truncated before {_END}")
    if _START in after:
        raise ValueError("it holds more than one report")
    if "<!ENTITY" in before:
        raise ValueError("it declares XML entities, which nvidia-smi never does")
    line_padding = "\n" * before.count("\n")
    try:
        root: Element = fromstring(line_padding + _START + _strip_process_names(body) + _END)
    except ParseError as error:
        raise ValueError(f"it is not well-formed XML ({error})") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"its elements nest more than {MAX_DEPTH} deep")
    return root


def _strip_process_names(body: str) -> str:
    """Process names are command lines, which may contain anything. The simulator needs none."""
    first, *others = body.split("<process_name>")
    return first + "".join(part.partition("</process_name>")[2] for part in others)


def get_raw_text(element: Element, path: str) -> str:
    return " ".join((element.findtext(path) or "").split())


def is_value(text: str) -> bool:
    return bool(text) and not _NO_VALUE.search(text)


def get_text(element: Element, *paths: str) -> str | None:
    """Return the text of the first of `paths` that has a value, as opposed to N/A or an error."""
    return next(filter(is_value, (get_raw_text(element, path) for path in paths)), None)


def get_reading(element: Element, *paths: str) -> float | None:
    """Return a sensor value, or None if it is malformed: real sensors do print invalid values."""
    match = _QUANTITY.fullmatch(get_text(element, *paths) or "")
    return float(match[1]) if match else None


def get_number(element: Element, *paths: str) -> float | None:
    value, number = get_text(element, *paths), get_reading(element, *paths)
    if value and number is None:
        raise ValueError(f"<{paths[0]}> holds {value[:40]!r}, which is no figure of nvidia-smi's")
    return number


def get_hexadecimal(element: Element, path: str) -> int:
    value = get_text(element, path) or "0"
    if not re.fullmatch(r"(0x)?[0-9A-Fa-f]{1,8}", value):
        raise ValueError(f"<{path}> holds {value[:40]!r}, which is no PCI id")
    return int(value, 16)


def get_boolean(element: Element, path: str) -> bool | None:
    booleans = {"Enabled": True, "Yes": True, "Disabled": False, "No": False}
    return booleans.get(get_text(element, path) or "")
