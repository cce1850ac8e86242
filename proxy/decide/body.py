"""One view of JSON, form and XML bodies, compressed or not. A body that cannot be read is None."""

import re
import sys
import zlib
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_plus
from xml.etree import ElementTree

import brotli  # type: ignore[import-untyped]

from proxy.syntax.large_json import load_json

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Payment messages are kilobytes. Past these limits a body passes through unread, so that no upload or
# compression bomb can stall the event loop.
MAX_PARSED = 4 * 1024**2
MAX_DEPTH = 64
# Commas and opening brackets. Each becomes an object of 100 bytes or so; a page of 100 payments has 20,000.
MAX_MARKS = 200_000
MAX_FIELDS = 10_000
MAX_NODES = 100_000  # This counts XML tags, or a form's brackets. Each costs about a microsecond.
# Expat repeats a namespace in the name of every element under it.
MAX_NAMESPACE = 512
# Expat runs to the end of what it was fed even after a refusal, so it is fed this much at a time.
_XML_SLICE = 32 * 1024

_BOM = b"\xef\xbb\xbf"
_NOT_MARKS = bytes(byte for byte in range(256) if byte not in b",[{<")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_EITHER_HEADER = zlib.MAX_WBITS | 32  # With this, zlib accepts both gzip and deflate framing.


class XmlNode(dict[str, Any]):
    """An element's children by name, and its attributes as `@name`."""

    __slots__ = ("element",)
    element: ElementTree.Element


def inflate(body: bytes, content_encoding: str) -> bytes | None:
    """The app's `Accept-Encoding` reaches the PSP, so a reply may come in any coding that clients ask for."""
    coding, whole = content_encoding.lower(), True
    try:
        if coding == "br":
            stream = brotli.Decompressor()
            body, whole = stream.process(body, output_buffer_limit=MAX_PARSED + 1), stream.is_finished()
        elif coding not in ("", "identity"):
            stream = zstd.ZstdDecompressor() if coding == "zstd" else zlib.decompressobj(_EITHER_HEADER)
            body, whole = stream.decompress(body, MAX_PARSED + 1), stream.eof
    except (zlib.error, brotli.error, zstd.ZstdError):
        return None
    return body if whole and len(body) <= MAX_PARSED else None


def parse(body: bytes, content_type: str) -> Any:
    """PSPs and SDKs mislabel JSON and XML, so the first byte decides. A form must say that it is one."""
    body = body.removeprefix(_BOM).lstrip()
    if len(body) > MAX_MARKS and len(body.translate(None, _NOT_MARKS)) > MAX_MARKS:
        return None
    if body.startswith((b"{", b"[")):
        return load_json(body)
    with suppress(ValueError, LookupError, ElementTree.ParseError):
        if body.startswith(b"<"):
            if body.count(b"<") > MAX_NODES:
                return None
            slices = [body[start : start + _XML_SLICE] for start in range(0, len(body), _XML_SLICE)]
            root = ElementTree.fromstringlist(slices, ElementTree.XMLParser(target=_NoExpansion()))
            return {_local(root.tag): _read_element(root, 1)}
        if "x-www-form-urlencoded" in content_type.lower():
            return parse_form(body.decode())
    return None


def parse_form(text: str) -> dict[str, Any]:
    """`card[number]=4` nests, `items[0]` and `items[]` make lists, and so does a repeated name."""
    if text.count("&") >= MAX_FIELDS:
        raise ValueError("too many fields")
    root: dict[str, Any] = {}
    nodes = 0
    for field in filter(None, text.split("&")):
        name, _, value = field.partition("=")
        last, parts = (_known_name if len(name) <= _LONGEST_KNOWN else _read_name)(name)
        if (nodes := nodes + len(parts)) > MAX_NODES:
            raise ValueError("too many brackets")
        node = root
        for part in parts:
            if not isinstance(node.get(last), dict):
                node[last] = {}
            node = node[last]
            last = part or str(len(node))
        _add(node, last, unquote_plus(value) if "%" in value else value.replace("+", " "))
    return _lists_within(root)


def _read_name(raw: str) -> tuple[str, tuple[str, ...]]:
    name = unquote_plus(raw)
    if len(parts := _BRACKETS.findall(name)) > MAX_DEPTH:
        raise ValueError("nested too deeply")
    return name.partition("[")[0], tuple(parts)


# An SDK sends the same few names in every call, and decoding them is most of the cost of a form.
_known_name = lru_cache(maxsize=1024)(_read_name)
_LONGEST_KNOWN = 200


def _lists_within(node: dict[str, Any]) -> dict[str, Any]:
    for name, child in node.items():
        if isinstance(child, dict):
            _lists_within(child)
            if "0" in child and all(key == str(position) for position, key in enumerate(child)):
                node[name] = list(child.values())
    return node


def _add(node: dict[str, Any], name: str, value: Any) -> None:
    if name not in node:
        node[name] = value
    elif isinstance(node[name], list):
        node[name].append(value)
    else:
        node[name] = [node[name], value]


class _NoExpansion(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ValueError("entities are declared in a doctype, and are never expanded")

    def start_ns(self, prefix: str, uri: str) -> None:
        if len(uri) > MAX_NAMESPACE:
            raise ValueError("a namespace is too long")


def _local(tag: str) -> str:
    # Braintree writes order-id and reads order_id; JMESPath needs no quotes for the second.
    return tag.rpartition("}")[2].replace("-", "_")


def _read_element(element: ElementTree.Element, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    if not len(element):
        return (element.text or "").strip()
    node = XmlNode({f"@{_local(name)}": value for name, value in element.attrib.items()})
    node.element = element
    for child in element:
        _add(node, _local(child.tag), _read_element(child, depth + 1))
    return node
