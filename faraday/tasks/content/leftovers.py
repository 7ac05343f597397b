"""Removes what a PDF carries without showing it, where a copy of the figure could stay."""

from collections import defaultdict
from collections.abc import Iterator

import pikepdf
from pikepdf import Dictionary, Name, Object

# Thumbnails, XMP (it may hold one), drawing programs' own copies, attachments, and alternative text.
HIDING_PLACES = (
    "/Thumb",
    "/Metadata",
    "/PieceInfo",
    "/Alternates",
    "/EmbeddedFiles",
    "/EF",
    "/AF",
    "/Collection",
    "/RichMediaContent",
    "/StructTreeRoot",
    "/SE",
    "/SD",
)
_CATEGORY_OF = {
    "Do": "/XObject",
    "sh": "/Shading",
    "scn": "/Pattern",
    "SCN": "/Pattern",
    "gs": "/ExtGState",
    "Tf": "/Font",
}


def dictionaries(pdf: pikepdf.Pdf) -> Iterator[Object]:
    """Every dictionary and stream in the file, also those written inside another object."""
    pending = list(pdf.objects)
    while pending:
        item = pending.pop()
        if isinstance(item, Dictionary | pikepdf.Stream):
            yield item
            children = [value for _, value in item.items()]
        elif isinstance(item, pikepdf.Array):
            children = list(item)
        else:
            continue
        pending += [child for child in children if isinstance(child, Object) and not child.is_indirect]


def drop_hiding_places(pdf: pikepdf.Pdf) -> None:
    for item in dictionaries(pdf):
        for key in item.keys() & set(HIDING_PLACES):
            # A font's glyphs and a page's resources may have any name.
            if key not in ("/EF", "/AF", "/SE", "/SD") or not isinstance(item[key], pikepdf.Stream):
                del item[key]


def drop_unused_resources(pdf: pikepdf.Pdf) -> None:
    """Give each page, form, pattern and drawn font a list of just what it uses, so the rest isn't saved."""
    for item in list(pdf.objects):
        if isinstance(item, pikepdf.Stream | Dictionary) and "/Resources" in item:
            if isinstance(item, pikepdf.Stream) or item.get("/Type") == Name.Page:
                keep_used_resources(item, [item])
            elif "/CharProcs" in item:
                keep_used_resources(item, [glyph for _, glyph in item.CharProcs.items()])


def keep_used_resources(owner: Object, programs: list[Object]) -> None:
    resources = Dictionary(dict(owner.Resources.items()))
    used: dict[str, set[str]] = defaultdict(set)
    while programs:
        for step in pikepdf.parse_content_stream(programs.pop(), " ".join(_CATEGORY_OF)):
            category = _CATEGORY_OF.get(str(step.operator), "")
            for name in {str(x) for x in step.operands if isinstance(x, Name)} - used[category]:
                used[category].add(name)
                programs += _borrowers(resources.get(category, Dictionary()).get(name))
    for category in resources.keys() & set(_CATEGORY_OF.values()):
        resources[category] = Dictionary(
            {k: v for k, v in resources[category].items() if k in used[category]}
        )
    owner.Resources = resources


def _borrowers(resource: Object | None) -> list[Object]:
    """Forms and glyphs that have no resources of their own use their caller's."""
    if not isinstance(resource, pikepdf.Stream | Dictionary) or "/Resources" in resource:
        return []
    if "/CharProcs" in resource:
        return [glyph for _, glyph in resource.CharProcs.items()]
    return [resource] if resource.get("/Subtype") == Name.Form else []
