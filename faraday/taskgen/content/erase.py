"""Rewrites a page's instructions without some of its marks, or the instructions that only served those."""

from collections import defaultdict
from collections.abc import Mapping, Set

from pikepdf import Dictionary, Matrix, Object

from faraday.taskgen.content.marks import CLIP_PART, Drawing, Mark
from faraday.taskgen.content.program import (
    CLIPS,
    FILL_COLOURS,
    INLINE_IMAGE,
    PATH_ENDS,
    PATH_SEGMENTS,
    STROKE_COLOURS,
    TEXT_MOVES,
    Program,
    numbers,
    spelled,
)
from faraday.taskgen.content.sanitize import keep_used_resources

# A rewritten program keeps its length, with None where an instruction has gone.
Steps = list[bytes | None]

_PAINTS = (PATH_ENDS - {"n"}) | {"TJ", "Do", "sh", INLINE_IMAGE}
_ALL = ("fill", "stroke", "mask", "font")
_READS = dict.fromkeys(("f", "F", "f*", INLINE_IMAGE), ("fill", "mask")) | dict.fromkeys(
    ("S", "s"), ("stroke", "mask")
)


def erase(page: Drawing, marks: Set[Mark], images: Mapping[Mark, Object] = {}) -> None:
    """Rewrite a page without these marks, and with other `images` for some. All else stays where it was."""
    if not (marks | images.keys()).isdisjoint(page.all_marks()):
        content, resources = _rewrite(page, marks, images)
        page.program.owner.Contents = page.program.pdf.make_stream(content)
        page.program.owner.Resources = resources
        keep_used_resources(page.program.owner, [page.program.owner])


def _rewrite(drawing: Drawing, marks: Set[Mark], images: Mapping[Mark, Object]) -> tuple[bytes, Object]:
    program = drawing.program
    steps: Steps = list(program.instructions)
    gone: dict[int, set[int]] = defaultdict(set)
    kept: dict[int, set[int]] = defaultdict(set)
    for mark in drawing.marks:
        (gone if mark in marks else kept)[mark.index].add(mark.part)

    for index, parts in gone.items():
        if program.operators[index] in PATH_ENDS:
            _erase_subpaths(steps, program.operators, index, parts, kept[index])
        elif program.operators[index] != "TJ":
            steps[index] = None
    _erase_strings(steps, drawing, gone)

    xobjects = Dictionary(dict(program.resources.get("/XObject", Dictionary()).items()))
    others = {mark.index: images[mark] for mark in drawing.marks if mark in images}
    changed = marks | images.keys()
    for index, call in drawing.calls.items():
        if changed.isdisjoint(call.all_marks()):
            continue
        if all(mark in marks or mark.kind == "clip" for mark in call.all_marks()):
            steps[index] = None
        else:
            others[index] = _private_form(call, marks, images)
    for index, other in others.items():
        name = f"/Redacted{index}"
        while name in xobjects:
            name += "x"
        xobjects[name] = other
        steps[index] = f"{name} Do".encode()

    drop_unused(steps, program)
    resources = Dictionary({**dict(program.resources.items()), "/XObject": xobjects})
    return b"\n".join(step for step in steps if step is not None), resources


def _private_form(call: Drawing, marks: Set[Mark], images: Mapping[Mark, Object]) -> Object:
    """A rewritten copy of a form. The original stays, since other pages may call it too."""
    content, resources = _rewrite(call, marks, images)
    form = call.program.pdf.make_stream(content)
    for key, value in call.program.owner.items():
        if key not in ("/Length", "/Filter", "/DecodeParms"):
            form[key] = value
    form.Resources = resources
    keep_used_resources(form, [form])
    return form


def _erase_subpaths(steps: Steps, operators: list[str], end: int, gone: set[int], kept: set[int]) -> None:
    if CLIP_PART in kept:  # what follows needs the whole outline
        if kept == {CLIP_PART}:
            steps[end] = b"n"
        return
    start = end
    while start and operators[start - 1] not in PATH_ENDS:
        start -= 1
    erasing = not kept
    for index in range(start, end):
        if index in gone or index in kept:
            erasing = index in gone
        if operators[index] in CLIPS or (erasing and operators[index] in PATH_SEGMENTS):
            steps[index] = None
    if not kept:
        steps[end] = None


def _erase_strings(steps: Steps, drawing: Drawing, gone: dict[int, set[int]]) -> None:
    """Erase strings. Where a kept one follows on from an erased one, a gap of that width is left."""
    operators = drawing.program.operators
    needed = False  # whether a kept string follows on this line
    gaps: dict[tuple[int, int], float] = {}
    for index in reversed(drawing.strings):
        for part, string in reversed(drawing.strings[index].items()):
            needed = part not in gone.get(index, ()) or (needed and string.advance is not None)
            gaps[index, part] = (string.advance or 0) if needed else 0

    erasing = False  # a gap includes the kerning up to the next string
    for index, operator in enumerate(operators):
        if operator in TEXT_MOVES or operator == "BT":
            erasing = False
        elif operator == "TJ" and (erasing or index in gone):
            items: list[bytes] = []
            for part, item in enumerate(drawing.program.items(index)):
                if (index, part) in gaps:
                    erasing = part in gone.get(index, ())
                if not erasing:
                    items.append(item)
                elif gap := gaps.get((index, part)):
                    items.append(spelled(round(-gap, 3)))
            steps[index] = b"[%s] TJ" % b" ".join(items) if items else None


def drop_unused(steps: Steps, program: Program) -> None:
    """Drop the instructions that only served erased marks: moves, colours, patterns, masks and fonts."""
    _drop_empty_blocks(steps, program.operators)
    _drop_unused_settings(steps, program)
    _fold_moves(steps, program.operators)


def _drop_empty_blocks(steps: Steps, operators: list[str]) -> None:
    """Empty the blocks that no longer paint. Their moves and colours would still give a plot's points."""
    for opening, closing in (({"q"}, "Q"), ({"BT"}, "ET"), ({"BDC", "BMC"}, "EMC")):
        blocks: list[tuple[int, int, int]] = []
        painted = erased = 0
        for index, operator in enumerate(operators):
            if operator in _PAINTS:
                painted += steps[index] is not None
                erased += steps[index] is None
            elif operator in opening:
                blocks.append((index, painted, erased))
            elif operator == closing and blocks:
                start, painted_before, erased_before = blocks.pop()
                if painted == painted_before and erased > erased_before:
                    _empty_block(steps, operators, start, index)
                elif closing == "EMC" and erased > erased_before and not _is_layer(steps[start]):
                    steps[start] = b"/Span BMC"  # its alternative text may describe the figure


def _is_layer(opening: bytes | None) -> bool:
    return opening is not None and opening.startswith(b"/OC ")


def _empty_block(steps: Steps, operators: list[str], start: int, end: int) -> None:
    if operators[end] == "EMC":
        steps[start] = b"/Span BMC"  # its properties may spell out the erased text
        return
    for index in range(start, end + 1):
        step = steps[index]
        if operators[end] == "Q":
            # These may pair with an instruction outside the block.
            if operators[index] not in ("BT", "ET", "BDC", "BMC", "EMC"):
                steps[index] = None
        elif step is not None and operators[index] in TEXT_MOVES:
            # TD also sets the leading, which outlives the block.
            steps[index] = spelled(-numbers(step)[1]) + b" TL" if operators[index] == "TD" else None


def _drop_unused_settings(steps: Steps, program: Program) -> None:
    """Forget what only erased marks used. A pattern or a soft mask may hold the whole picture."""
    state: dict[str, tuple[int, ...]] = dict.fromkeys(_ALL, ())  # the instructions in force
    saved = []
    erased: set[int] = set()
    kept: set[int] = set()
    for index, operator in enumerate(program.operators):
        if operator in _PAINTS:
            users = erased if steps[index] in (None, b"n") else kept
            for setting in _READS.get(operator, _ALL):
                users.update(state[setting])
        elif operator == "q":
            saved.append(state.copy())
        elif operator == "Q" and saved:
            state = saved.pop()
        elif operator in FILL_COLOURS or operator in STROKE_COLOURS:
            setting = "fill" if operator in FILL_COLOURS else "stroke"
            space = state[setting][:1] if operator.lower() in ("sc", "scn") else ()
            state[setting] = (*space, index)
        elif operator == "Tf":
            state["font"] = (index,)
        elif operator == "gs" and (entries := program.resource("/ExtGState", index)) and "/SMask" in entries:
            state["mask"] = (index,) if isinstance(entries["/SMask"], Dictionary) else ()
    for index in erased - kept:
        steps[index] = None


def _fold_moves(steps: Steps, operators: list[str]) -> None:
    """Merge the moves to erased markers that lie between two kept marks."""
    move: int | None = None
    erased, depth = False, 0
    for index, (step, operator) in enumerate(zip(steps, operators, strict=True)):
        depth += (operator == "q") - (operator == "Q")
        if step is None:
            erased |= operator in _PAINTS
        elif operator in _PAINTS or operator in ("q", "Q", "n", "gs"):
            move, erased = None, False
        elif operator == "cm":
            # Outside any block, moves lay out the page, and rounding them could shift a glyph by a pixel.
            if erased and depth and move is not None and (earlier := steps[move]) is not None:
                product = Matrix(*numbers(step)) @ Matrix(*numbers(earlier))
                steps[move], steps[index] = None, spelled(*product.shorthand) + b" cm"
            move = index
