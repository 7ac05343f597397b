"""Removes what a PDF carries without showing it, where a copy of the figure could stay."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pikepdf
from pikepdf import Dictionary, Name, Object

from faraday.taskgen.box import Box
from faraday.taskgen.content.marks import page_matrix

# Thumbnails, XMP (it may hold one), drawing programs' own copies, attachments, and alternative text.
HIDDEN_DATA_KEYS = (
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
    "/PTEX.InfoDict",
    "/PTEX.FileName",
)
# A program may keep anything in these three dictionaries, so they keep only what a reader of the paper needs.
_CATALOGUE = {"/Type", "/Version", "/Pages", "/PageLabels", "/Outlines", "/Names", "/Dests", "/Lang"}
_CATALOGUE |= {"/OCProperties", "/OutputIntents"}  # they decide how pages look
_NAMES = {"/Dests"}
_INFO = {"/Title", "/Author", "/Subject", "/Keywords", "/Creator", "/Producer", "/CreationDate", "/ModDate"}
_CATEGORY_OF = {
    "Do": "/XObject",
    "sh": "/Shading",
    "scn": "/Pattern",
    "SCN": "/Pattern",
    "gs": "/ExtGState",
    "Tf": "/Font",
    "BDC": "/Properties",
    "DP": "/Properties",
}


def dictionaries(pdf: pikepdf.Pdf, names: Iterable[str]) -> Iterator[Object]:
    """The dictionaries and streams, also those inside another object, that may mention one of `names`."""
    mention = re.compile("|".join(re.escape(f"{name} ") for name in names).encode())
    # Searching an object's text is far quicker than walking it.
    pending = [item for item in pdf.objects if isinstance(item, Object) and mention.search(_text(item))]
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


def _text(item: Object) -> bytes:
    return (item.stream_dict if isinstance(item, pikepdf.Stream) else item).unparse(resolved=True)


def drop_hidden_data(pdf: pikepdf.Pdf) -> None:
    for owner, needed in (
        (pdf.Root, _CATALOGUE),
        (pdf.Root.get("/Names"), _NAMES),
        (pdf.trailer.get("/Info"), _INFO),
    ):
        if isinstance(owner, Dictionary):
            for key in owner.keys() - needed:
                del owner[key]
    for item in dictionaries(pdf, HIDDEN_DATA_KEYS):
        for key in item.keys() & set(HIDDEN_DATA_KEYS):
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
        for category, name in _names_used(programs.pop()):
            if name not in used[category]:
                used[category].add(name)
                programs += _inheritors(resources.get(category, Dictionary()).get(name))
    for category in resources.keys() & set(_CATEGORY_OF.values()):
        if resources[category].keys() - used[category]:
            resources[category] = Dictionary(
                {k: v for k, v in resources[category].items() if k in used[category]}
            )
            owner.Resources = resources  # only now, since a page that is as it was needn't be rendered


def _names_used(program: Object) -> Iterator[tuple[str, str]]:
    for step in pikepdf.parse_content_stream(program, " ".join(_CATEGORY_OF)):
        if category := _CATEGORY_OF.get(operator := str(step.operator)):
            for name in list(step.operands)[operator in ("BDC", "DP") :]:  # after their tag
                if isinstance(name, Name):
                    yield category, str(name)


def _inheritors(resource: Object | None) -> list[Object]:
    """The programs that use their caller's resources: forms and glyphs with none of their own."""
    if not isinstance(resource, pikepdf.Stream | Dictionary) or "/Resources" in resource:
        return []
    if "/CharProcs" in resource:
        return [glyph for _, glyph in resource.CharProcs.items()]
    return [resource] if resource.get("/Subtype") == Name.Form else []


def drop_annotations(page: pikepdf.Page, box: Box | None) -> None:
    """Remove attached files, and the stamps, notes and links on the box."""
    if "/Annots" not in page.obj:
        return
    matrix, _ = page_matrix(page)
    kept = []
    for annotation in page.obj.Annots:
        if not isinstance(annotation, Dictionary) or "/Rect" not in annotation:
            continue
        if annotation.get("/Subtype") == Name.FileAttachment or (
            box is not None and Box.from_corners(annotation.Rect).through(matrix).centre.within(box)
        ):
            for key in list(annotation.keys()):  # a pop-up or a form field may still point to it
                del annotation[key]
        else:
            kept.append(annotation)
    page.obj.Annots = pikepdf.Array(kept)
