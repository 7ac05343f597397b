import io
import re

import numpy as np
import pikepdf
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from pikepdf import Dictionary, Name
from PIL import Image

from faraday.envs.replication.paper import paper_text
from faraday.errors import FaradayError
from faraday.taskgen.box import Box
from faraday.taskgen.cut import TaskCutter
from tests.taskgen.papers import (
    BOX,
    CAPTION,
    CURVE,
    PROSE,
    SECRET,
    Paper,
    assert_only_box_is_blank,
    everything_in,
    picture,
    text,
)

FILL_BOX = "q 200 0 0 200 100 100 cm /Im Do Q "


@pytest.fixture
def paper(tmp_path):
    return Paper(tmp_path)


def assert_removed(paper, *secrets, **options):
    task = paper.add(**options)
    before, after = everything_in(paper.path), everything_in(task.paper)
    for secret in secrets or [SECRET]:
        assert secret in before
        assert secret not in after
    assert_only_box_is_blank(paper.path, task.paper)
    assert CAPTION in paper_text(task.paper)
    return task


@pytest.mark.parametrize(
    "figure",
    [
        pytest.param("150.4321 150 m 180.4321 170 l f 160.4321 160 0 40 re f", id="fills of no area"),
        pytest.param("1 g 150.4321 150 20 20 re f 0 g", id="white"),
        pytest.param("150.4321 150 20 20 re n", id="unpainted"),
        pytest.param("10 10 m 50 10 l 150.4321 150 m 160.4321 190 l 350 10 m 390 10 l S", id="shared path"),
        pytest.param("q 110 110 180 180 re W n 0.4321 0 m 400 390.4321 l S Q", id="clipped curve"),
        pytest.param("q 110 110 180 180 re W n 10.4321 10 5 5 re f Q", id="point beyond the axes"),
        pytest.param("q 110.4321 110 m 200 250 l 250 110 l W n 0 0 400 400 re f Q", id="shape as a clip"),
        pytest.param("110.4321 150 m 110 330 290 330 290 150 c S", id="control points outside"),
        pytest.param("BT 3 Tr /F 9 Tf 150.4321 150 Td (0.4321) Tj 0 Tr ET", id="invisible text"),
        pytest.param("/Span <</ActualText (0.4321)>> BDC " + text(150, 150, "x") + "EMC", id="actual text"),
        pytest.param("q 50 0 0 50 150 150 cm BI /W 5 /H 1 /BPC 8 /CS /G ID .4321 EI Q", id="inline image"),
        pytest.param(
            "q 1 0 0 1 150.4321 150 cm 0.4321 g 0 0 5 5 re f 1 0 0 1 9.5679 9 cm 0 g 0 0 5 5 re f "
            "1 0 0 1 -150 -149 cm 0 0 5 5 re f Q",
            id="markers placed by moves",
        ),
    ],
)
def test_marks_of_every_kind_leave_the_file(paper, figure):
    paper.page(f"{CURVE} {figure} {PROSE}")
    assert_removed(paper)


def test_nested_forms_lose_the_figure_and_keep_the_rest(paper):
    paper.form("Inner", CURVE + "20 20 30 30 re f", Matrix=[2, 0, 0, 2, 0, 0], Resources=None)
    paper.form("Outer", "q .5 0 0 .5 0 0 cm /Inner Do Q " + PROSE)
    paper.page("/Outer Do")
    paper.page(text(50, 50, "Another page with the same resources."))
    assert_removed(paper)


def test_a_marker_that_other_figures_share_stays_for_them(paper):
    paper.form("Dot", "0 0 4 4 re f")
    paper.page(CURVE + PROSE + "q 1 0 0 1 150.4321 150 cm /Dot Do Q q 1 0 0 1 20 20 cm /Dot Do Q")
    paper.page("/Dot Do")
    task = assert_removed(paper)
    assert np.array_equal(picture(task.paper, 2), picture(paper.path, 2))


def test_a_form_of_two_figures_loses_this_one_from_every_use(paper):
    paper.form("Both", CURVE + text(150, 150, "0.4321") + "10 10 m 60 60 l S")
    paper.page(PROSE + "100 100 200 200 re W n /Both Do")
    paper.page("0 0 80 80 re W n /Both Do")
    task = assert_removed(paper)
    assert np.array_equal(picture(task.paper, 2), picture(paper.path, 2))


@pytest.mark.parametrize("figure", ["/Plot Do", FILL_BOX])
def test_a_figure_that_the_paper_shows_twice_is_refused(paper, figure):
    paper.form("Plot", CURVE)
    paper.image("Im")
    paper.page(PROSE + figure)
    paper.page(f".5 0 0 .5 0 0 cm {figure}")
    with pytest.raises(FaradayError, match="again on page 2"):
        paper.add()
    assert not paper.out.exists()


@pytest.mark.parametrize(("name", "figure"), [("/Plot", "/Plot Do"), ("/Im", FILL_BOX)])
def test_a_figure_that_something_else_holds_on_to_is_refused(paper, name, figure):
    paper.form("Plot", CURVE)
    paper.image("Im")
    paper.page(PROSE + figure, PrivateCopy=paper.resources.XObject[name])
    paper.save(compress_streams=False)
    with pytest.raises(FaradayError, match="stays in the file"):
        paper.add()


def test_a_clipped_image_goes_with_its_mask(paper):
    mask = paper.image("Mask")
    image = paper.image("Im", SMask=mask)
    paper.page(PROSE + "q 100 100 200 200 re W n 400 0 0 400 0 0 cm /Im Do Q")
    paper.page("")
    assert_removed(paper, image.read_bytes(), mask.read_bytes())


def test_an_image_of_two_figures_loses_this_ones_pixels(paper):
    pixels = paper.image("Im").read_bytes()
    paper.page(PROSE + "100 100 200 200 re W n 200 0 0 400 100 -100 cm /Im Do")
    paper.page("100 100 200 180 re W n 200 0 0 400 100 100 cm /Im Do")
    task = assert_removed(paper, *(pixels[row * 40 : row * 40 + 40] for row in range(20)))
    assert np.array_equal(picture(task.paper, 2), picture(paper.path, 2))


def jpeg(grey, mode="RGB"):
    Image.fromarray(grey).convert(mode).save(file := io.BytesIO(), "JPEG", quality=95)
    entries = {"Filter": Name.DCTDecode, "ColorSpace": Name(f"/Device{mode}")}
    return file.getvalue(), entries | {"Width": grey.shape[1], "Height": grey.shape[0]}


@pytest.mark.parametrize("kind", ["grey", "CMYK"])
def test_an_image_goes_whole_if_the_box_leaves_out_only_its_margin(paper, kind):
    pixels = np.full((40, 40), 255, np.uint8)
    pixels[10:30, 10:30] = 0
    if kind == "CMYK":  # Pillow inverts what it stores, and this PDF doesn't ask for that to be undone
        inks = np.dstack([np.full_like(pixels, 255)] * 3 + [pixels])
        Image.frombytes("CMYK", (40, 40), inks.tobytes()).save(file := io.BytesIO(), "JPEG", quality=100)
        paper.image("Im", file.getvalue(), Filter=Name.DCTDecode, ColorSpace=Name.DeviceCMYK)
    else:
        paper.image("Im", pixels.tobytes())
    paper.page("q 300 0 0 300 50 50 cm /Im Do Q " + PROSE)
    assert_removed(paper, b"/Subtype /Image")


def scan(kind):
    grey = np.full((400, 400), 255, np.uint8)
    grey[120:180, 130:270] = grey[20:40, 50:350] = 0
    entries = {"Width": 400, "Height": 400}
    match kind:
        case "RGB" | "CMYK":
            data, entries = jpeg(grey, kind)
            return data, entries | ({"Decode": [1, 0] * 4} if kind == "CMYK" else {})
        case "fax":
            (image := Image.fromarray(grey).convert("1")).save(file := io.BytesIO(), "PDF")
            with pikepdf.open(file) as pdf:
                image = pdf.pages[0].Resources.XObject.image
                parameters = pikepdf.Object.parse(image.DecodeParms[0].unparse())
                entries |= {"Filter": Name.CCITTFaxDecode, "DecodeParms": parameters, "BitsPerComponent": 1}
                return image.read_raw_bytes(), entries
        case "stencil":
            stencil = {"ImageMask": True, "BitsPerComponent": 1, "ColorSpace": None}
            return np.packbits(grey).tobytes(), entries | stencil
        case "palette":
            palette = [Name.Indexed, Name.DeviceRGB, 1, pikepdf.String(b"\0\0\x80\xff\xff\xff")]
            return np.packbits(grey).tobytes(), entries | {"BitsPerComponent": 1, "ColorSpace": palette}
        case "4 bits":
            return grey[:, ::2].tobytes(), entries | {"BitsPerComponent": 4}
        case "16 bits":
            return grey.repeat(2, axis=1).tobytes(), entries | {"BitsPerComponent": 16}
        case "inverted":
            return (255 - grey).tobytes(), entries | {"Decode": [1, 0]}


@pytest.mark.parametrize(
    "kind", ["RGB", "CMYK", "fax", "stencil", "palette", "4 bits", "16 bits", "inverted"]
)
def test_a_scanned_page_loses_the_figures_pixels(paper, kind):
    data, entries = scan(kind)
    paper.image("Im", data, **entries)
    paper.page("400 0 0 400 0 0 cm /Im Do")
    assert_only_box_is_blank(paper.save(), paper.add().paper, noise=8)


def grainy_scan(paper, side):
    """A dark plot that fills most of the box, small print above it, and dust on the box's edge."""
    grey = np.random.default_rng(0).integers(200, 240, (side, side), np.uint8)
    point = side // 400
    grey[105 * point : 295 * point, 105 * point : 295 * point] = 0
    grey[20 * point : 40 * point, 50 * point : 350 * point : 7] = 0
    grey[200 * point, 100 * point] = 0
    data, entries = jpeg(grey)
    paper.image("Im", data, **entries)
    paper.page("400 0 0 400 0 0 cm /Im Do")


def test_a_fine_and_grainy_scan_is_filled_with_its_paper_colour(paper):
    grainy_scan(paper, 2000)
    inside = picture(paper.add().paper)[210:590, 210:590]
    assert 200 <= inside.min() == inside.max() <= 240


def test_a_box_that_cuts_ink_on_a_scan_is_refused(paper):
    grainy_scan(paper, 800)
    with pytest.raises(FaradayError, match="cuts through the picture"):
        paper.add(bbox=(100, 100, 300, 250))


def test_a_scan_in_clipped_strips_keeps_no_row_under_a_clip(paper):
    pixels = np.full((40, 400), 255, np.uint8)
    pixels[:, :50], pixels[:, 150:250] = 0, 77
    paper.image("Im", pixels.tobytes(), Width=400)
    paper.page(PROSE + "0 182 400 36 re W n 400 0 0 40 0 180 cm /Im Do")
    assert_removed(paper, bytes([77] * 100))


@pytest.mark.parametrize("white", ["1 g", "1 sc", "1.0 1.0 1.0 rg", "0 0 0 0 k"])
def test_a_white_backdrop_that_is_larger_than_the_box_goes(paper, white):
    paper.page(f"q {white} 80.4321 95 240 230 re f Q {CURVE} {PROSE}")
    assert_removed(paper)


def test_a_white_backdrop_that_covers_something_stays(paper):
    paper.page(f"85 200 5 5 re f q 1 g 80 95 240 230 re f Q {CURVE} {PROSE}")
    assert_removed(paper)


def test_a_backdrop_that_two_pictures_share_is_no_repeat(paper):
    paper.form("White", "1 g 90 95 220 220 re f")
    image, _ = paper.image("Im"), paper.image("Other")
    paper.page("/White Do " + FILL_BOX + PROSE)
    paper.page("/White Do " + FILL_BOX.replace("/Im", "/Other"))
    assert_removed(paper, image.read_bytes())


def test_text_cropped_off_the_figure_goes_and_text_that_runs_off_the_page_stays(paper):
    cropped = "q 95 95 210 210 re W n " + text(150, 320, "0.4321") + "Q "
    address = "BT /F 10 Tf 370 50 Td [(http://) -3000 (a.long.address)] TJ ET "
    paper.page(CURVE + cropped + address + PROSE)
    assert b"a.long.address" in everything_in(assert_removed(paper).paper)


def test_a_box_that_halves_a_picture_is_refused(paper):
    paper.image("Im")
    paper.page(PROSE + FILL_BOX)
    with pytest.raises(FaradayError, match="cuts through the picture at 100 100 300 300"):
        paper.add(bbox=(100, 100, 300, 250))


def test_patterns_shadings_and_soft_masks_go_with_their_marks(paper):
    function = Dictionary(FunctionType=2, Domain=[0, 1], C0=[0.4321], C1=[1], N=1)
    shading = Dictionary(ShadingType=2, ColorSpace=Name.DeviceGray, Coords=[0, 0, 400, 0], Function=function)
    tile = {"PatternType": 1, "PaintType": 1, "TilingType": 1, "XStep": 400, "YStep": 400}
    pattern = paper.form("Tile", CURVE, **tile)
    mask = Dictionary(S=Name.Alpha, G=paper.form("Mask", CURVE, Group=Dictionary(S=Name.Transparency)))
    paper.resources.Shading, paper.resources.Pattern = Dictionary(S=shading), Dictionary(P=pattern)
    paper.resources.ExtGState = Dictionary(G=Dictionary(SMask=mask))
    paper.page(
        "q 110 110 50 50 re W n /S sh Q q /G gs 110 110 180 180 re f Q "
        "/Pattern cs /P scn 110 110 180 180 re f 0 g " + PROSE
    )
    assert_removed(paper)


@pytest.mark.parametrize("setting", ["/Pattern cs /P scn", "/G gs"])
def test_a_picture_in_a_pattern_or_mask_goes_though_its_block_stays(paper, setting):
    tile = {"PatternType": 1, "PaintType": 1, "TilingType": 1, "XStep": 400, "YStep": 400}
    paper.resources.Pattern = Dictionary(P=paper.form("Tile", CURVE, **tile))
    mask = Dictionary(S=Name.Alpha, G=paper.form("Mask", CURVE, Group=Dictionary(S=Name.Transparency)))
    paper.resources.ExtGState = Dictionary(G=Dictionary(SMask=mask))
    paper.page(f"q {PROSE} {setting} 110 110 180 180 re f Q")
    assert_removed(paper)


def test_thumbnails_attachments_and_notes_go(paper):
    def secret():
        return paper.pdf.make_stream(SECRET)

    paper.pdf.attachments["data.csv"] = pikepdf.AttachedFileSpec(paper.pdf, SECRET)
    paper.pdf.Root.StructTreeRoot = Dictionary(K=Dictionary(S=Name.Figure, Alt="It ends at 0.4321"))
    paper.pdf.Root.Metadata = secret()
    stamp = Dictionary(Subtype=Name.Stamp, Rect=[110, 110, 290, 290], AP=Dictionary(N=paper.form("S", CURVE)))
    link = Dictionary(Subtype=Name.Link, Rect=[10, 10, 20, 20], A=Dictionary(S=Name.Named, N=Name.NextPage))
    private = Dictionary(Illustrator=Dictionary(Private=secret()))
    paper.page(CURVE + PROSE, Thumb=secret(), PieceInfo=private, Annots=[stamp, link])
    file = Dictionary(EF=Dictionary(F=secret()))
    paper.page("", Annots=[Dictionary(Subtype=Name.FileAttachment, Rect=[0, 0, 20, 20], FS=file)])
    paper.save(fix_metadata_version=False)
    assert b"NextPage" in everything_in(assert_removed(paper).paper)


def test_private_data_goes_and_the_title_and_bookmarks_stay(paper):
    paper.page(CURVE + PROSE)
    root, secret = paper.pdf.Root, paper.pdf.make_stream(SECRET)
    root.PrivateCopy, root.AcroForm, root.Names = (
        secret,
        Dictionary(XFA=secret),
        Dictionary(JavaScript=secret),
    )
    paper.pdf.docinfo.Title, paper.pdf.docinfo.PlotData = "On momentum", "0.4321"
    with paper.pdf.open_outline() as outline:
        outline.root.append(pikepdf.OutlineItem("Results", 0))
    with pikepdf.open(assert_removed(paper).paper) as pdf:
        assert pdf.docinfo.Title == "On momentum"
        assert [item.title for item in pdf.open_outline().root] == ["Results"]


def test_one_cutter_takes_each_figure_from_the_whole_paper(paper):
    paper.page(CURVE + text(150, 150, "First") + PROSE)
    paper.page(CURVE + text(150, 150, "Second") + PROSE)
    cutter = TaskCutter(paper.save().read_bytes())
    for page, other in ((1, "Second"), (2, "First")):
        (path := paper.path.with_stem(other)).write_bytes(cutter.cut(page, Box(*BOX), CAPTION)["paper.pdf"])
        assert re.findall("First|Second", paper_text(path)) == [other]


def test_an_earlier_revision_goes(paper):
    old = paper.image("Im").read_bytes()
    paper.page(PROSE + FILL_BOX)
    first = paper.save(compress_streams=False).read_bytes()
    with pikepdf.open(paper.path) as pdf:
        number, root = pdf.pages[0].Resources.XObject.Im.objgen[0], pdf.Root.objgen[0]
        size = pdf.trailer.Size
    new = bytes(range(200)) * 8
    head = b"/Subtype/Image/Width 40/Height 40/BitsPerComponent 8/ColorSpace/DeviceGray/Length 1600"
    body = first + b"%d 0 obj\n<<%s>>\nstream\n%s\nendstream\nendobj\n" % (number, head, new)
    previous = re.findall(rb"startxref\s+(\d+)", first)[-1]
    trailer = b"trailer\n<</Size %d/Root %d 0 R/Prev %s>>" % (size, root, previous)
    table = b"xref\n%d 1\n%010d 00000 n \n%s\nstartxref\n%d\n%%%%EOF\n"
    paper.path.write_bytes(body + table % (number, len(first), trailer, len(body)))
    assert_removed(paper, old, new)


@pytest.mark.parametrize(
    "neighbour",
    [
        pytest.param(
            text(100, 92.3, "Half a point below") + text(100, 302.6, "just above, gjpqy"), id="text"
        ),
        pytest.param("300.7 100 m 300.7 300 l S q 50 0 0 200 49 100 cm /Im Do Q", id="figures"),
        pytest.param("q .9 g 0 0 400 400 re f Q", id="background"),
        pytest.param("90 70 240 240 re S", id="frame"),
        pytest.param("BT /F 10 Tf 50 200 Td [(left) -9000 (0.4321) -14000 (right)] TJ ET", id="one array"),
        pytest.param(
            "BT /F 10 Tf 2 Tc 80 Tz 150 200 Td (0.4321) Tj [-50 (a) 20] TJ /F 20 Tf [-9000 (right)] TJ "
            "0 Tc 100 Tz ET",
            id="one line",
        ),
        pytest.param("BT /F 10 Tf 150 TL 150 350 Td (0.4321) ' 1 0 (next line) \" ET", id="next line"),
        pytest.param(
            "BT /F 10 Tf 150 170 Td 0 -20 TD (0.4321) Tj ET BT 9 50 Td (set by TD) ' ET", id="state"
        ),
    ],
)
def test_neighbours_are_unchanged_and_unmoved(paper, neighbour):
    paper.image("Im")
    paper.page(f"{neighbour} {CURVE} {PROSE}")
    assert_removed(paper)


@pytest.mark.parametrize(
    ("rotation", "box"),
    [(0, (90, 70, 270, 250)), (90, (80, 90, 260, 270)), (180, (90, 80, 270, 260)), (-90, (70, 90, 250, 270))],
)
def test_the_box_is_on_the_page_as_displayed(paper, rotation, box):
    paper.page(PROSE + "110 110 180 180 re f " + CURVE, Rotate=rotation, CropBox=[20, 30, 380, 360])
    task = paper.add(bbox=(box[0] - 1, box[1] - 1, box[2] + 1, box[3] + 1))
    assert SECRET not in everything_in(task.paper)
    assert_only_box_is_blank(paper.path, task.paper, (box[0] - 1, box[1] - 1, box[2] + 1, box[3] + 1))
    gold = np.asarray(Image.open(task.gold_plot))
    assert gold[5:-5, 5:-5].max() == 0
    assert min(gold[0].min(), gold[-1].min(), gold[:, 0].min(), gold[:, -1].min()) == 255


@pytest.mark.parametrize("font_type", [3, 42])
def test_one_of_two_matplotlib_plots_goes(paper, font_type):
    figure = Figure(figsize=(400 / 72, 400 / 72))
    points = np.random.default_rng(0).random((3, 200))
    for place, label in (((0.38, 0.36, 0.33, 0.33), "Gone"), ((0.1, 0.85, 0.8, 0.1), "Kept")):
        axes = figure.add_axes(place, ylabel=label)
        axes.imshow(points, extent=(0, 1, 0, 1), aspect="auto")
        axes.scatter(*points[:2], c=points[2], hatch="//", alpha=0.5)
    with rc_context({"pdf.fonttype": font_type}):
        figure.savefig(paper.path)
    task = paper.add()
    assert_only_box_is_blank(paper.path, task.paper)
    assert re.findall("Gone|Kept", paper_text(task.paper)) == ["Kept"]
