"""XML parsing that never loads a DTD, expands an entity or accesses the network."""

from typing import Any

lazy from lxml import etree

# For `etree.XMLParser` and `etree.iterparse`.
SAFE_XML_OPTIONS = {"resolve_entities": False, "load_dtd": False, "no_network": True, "remove_comments": True}


def parse_safe_xml(data: bytes, **options: bool) -> Any:
    """Return the root element. `options` are further parser options. Raise `etree.XMLSyntaxError`."""
    return etree.fromstring(data, etree.XMLParser(**SAFE_XML_OPTIONS, **options))
