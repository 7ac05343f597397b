import asyncio
import io
import json
import re
from dataclasses import replace

import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from PIL import Image

from faraday.cli import run_command
from faraday.config.resolve import resolve
from faraday.envs.replication.task_set import load_tasks
from faraday.errors import FaradayError
from faraday.store.task import content_hash
from faraday.taskgen.box import Box, Figure
from faraday.taskgen.vision import open_builder, refine
from faraday.taskgen.vision.pictures import PagePicture
from faraday.taskgen.vision.refinement import MAX_INSPECTIONS, suspect_pages
from tests.support.model_server import ModelServer, Refuse, Say
from tests.taskgen.build.articles import article
from tests.taskgen.papers import BOX, CAPTION, CURVE, PROSE, Paper, picture, text

FIGURE = Figure(1, "Figure 1", CAPTION, Box(*BOX), "other")
PLOT = {"left": 225, "top": 290, "right": 740, "bottom": 590}  # an article's, a little into its tick labels
UPPER_HALF = PLOT | {"bottom": 450}


def inspection(verdict="pass", kind="results_plot", box=None, caption=None, **judged):
    fault = "" if verdict == "pass" else "The axis is cut off."
    said = {"observed": "Axes.", "kind": kind, "verdict": verdict, "fault": fault}
    said |= {"needs": "computation", "data": "", "carries_claim": True, "why": "It is simulated."}
    return Say(json.dumps(said | {"box": box, "caption": caption} | judged))


def survey(number, box):
    caption = f"Figure {number}: Read from\nthe scan."
    return Say(
        json.dumps({"figures": [{"number": number, "caption": caption, "box": box, "in_appendix": False}]})
    )


def scan(path, page):
    """Replaces a page by a grainy JPEG of it, on yellow paper."""
    with pdfium.PdfDocument(path.read_bytes()) as document:
        pixels = np.asarray(document[page - 1].render(2).to_pil().convert("RGB")) * [0.95, 0.9, 0.7]
    pixels += np.random.default_rng(0).normal(0, 3, pixels.shape)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "PDF", resolution=144)
    with pikepdf.open(path, allow_overwriting_input=True) as pdf, pikepdf.open(file) as scanned:
        pdf.pages[page - 1] = scanned.pages[0]
        pdf.save(path)
    return path


@pytest.fixture
def ask(tmp_path):
    paper = Paper(tmp_path)
    paper.page(PROSE + CURVE)
    paper.page(text(40, 350, "Only prose."))

    async def refined(settings, figures):
        async with open_builder(settings, tmp_path / "ledger") as clients:
            return await refine(paper.save().read_bytes(), figures, clients, "eyes")

    def ask(script, figures=(FIGURE,), words=()):
        with ModelServer(script) as server:
            settings = resolve(["recipe=stage_iv", f"builder.endpoint={server.url}", *words])
            return *asyncio.run(refined(settings, list(figures))), server.requests

    return ask


def test_a_build_reads_a_scan_fixes_its_box_and_removes_the_figure(tmp_path, capsys):
    pdf = scan(article(tmp_path / "old.pdf", 1, plots=(None, None)), page=2)

    def model(request):
        if "figures" in request.schema["properties"]:
            return survey("2", UPPER_HALF)
        if "Label: Figure 1" in request.last:
            return inspection(kind="diagram")
        is_whole = int(re.search(r"bottom (\d+)", request.last)[1]) >= PLOT["bottom"]
        return inspection() if is_whole else inspection("repair", box=PLOT)

    with ModelServer(model) as server:
        words = ["build", str(pdf), "--out", str(tmp_path / "set"), "--model", "eyes"]
        for _ in range(2):
            run_command(["tasks", *words, f"builder.endpoint={server.url}"])
    assert [request.model for request in server.requests] == ["eyes"] * 4  # and none from the second build
    assert "4,000 tokens in" in capsys.readouterr().err

    (task,) = load_tasks(tmp_path / "set")
    assert (task.id, task.page, task.caption) == ("old-figure-2", 2, "Figure 2: Read from the scan.")
    assert json.loads((tmp_path / "set/.rejected/old-figure-1/figure.json").read_text())["kind"] == "diagram"
    with pikepdf.open(task.paper) as redacted:  # the stored pixels, and not only what is drawn
        (image,) = redacted.pages[1].Resources.XObject.values()
        stored = np.asarray(pikepdf.PdfImage(image).as_pil_image().convert("L"))
    plot, caption = np.s_[260:580, 150:620], np.s_[590:620, 170:700]
    assert picture(pdf, 2)[plot].min() < 60
    assert stored[plot].min() > 180
    assert stored[caption].min() < 60
    assert np.asarray(Image.open(task.gold_plot).convert("L")).min() < 60


def test_the_model_says_what_each_figure_needs_also_in_a_set_that_was_built_without_it(tmp_path, capsys):
    pdf, root = article(tmp_path / "a.pdf", 1, plots=(None,) * 4), tmp_path / "set"
    judgements = {
        "1": {},
        "2": {"needs": "existing_data", "data": "the 1990\ncensus"},
        "3": {"needs": "laboratory", "why": "Mice were dosed."},
        "4": {"carries_claim": False, "why": "It describes the data."},
    }
    run_command(["tasks", "build", str(pdf), "--out", str(root)])
    assert re.search(r"Unchecked +a-figure-1, a-figure-2, a-figure-3, a-figure-4\.", capsys.readouterr().out)
    before = load_tasks(root)[:2]

    with ModelServer(
        lambda r: inspection(**judgements[re.search(r"Label: Figure (.)", r.last)[1]])
    ) as server:
        words = ["build", str(pdf), "--out", str(root), "--model", "eyes", f"builder.endpoint={server.url}"]
        run_command(["tasks", *words])
    assert "Opening: A Study of Momentum" in server.requests[0].last
    summary, tasks = capsys.readouterr().out, load_tasks(root)
    assert "it needs a laboratory (1), it carries no claim (1)" in summary and "Unchecked" not in summary
    assert [(t.checked_by, t.needs_data) for t in tasks] == [("eyes", ""), ("eyes", "the 1990 census")]
    assert content_hash(tasks) == content_hash(before)
    (tmp_path / "l.csv").write_text("file,figure\na.pdf,2\n")  # choosing again keeps the model's work
    run_command(["tasks", "build", str(tmp_path / "l.csv"), "--out", str(tmp_path / "set")])
    assert [task.needs_data for task in load_tasks(root)] == ["the 1990 census"]
    (tmp_path / "l.csv").write_text("file,figure\na.pdf,\n")
    run_command(["tasks", "build", str(tmp_path / "l.csv"), "--out", str(tmp_path / "set")])
    assert "Mice were dosed." in (root / ".rejected/a-figure-3/figure.json").read_text()


def test_a_fixed_caption_is_inspected_again_in_a_new_conversation(ask):
    kept, rejected, (first, second) = ask(
        [inspection("repair", caption="Figure 1: All\nof it."), inspection()]
    )
    fixed = replace(FIGURE, caption="Figure 1: All of it.", kind="results_plot", checked_by="eyes")
    assert (kept, rejected) == ([fixed], [])
    assert "left 250, top 250, right 750, bottom 750" in first.last
    assert "All of it." in second.last
    assert "cut off" not in second.text
    page, crop = (Image.open(io.BytesIO(image)) for image in second.images)
    assert crop.width == pytest.approx(page.width / 2, abs=4)


def test_a_box_that_never_passes_is_rejected_with_its_fault(ask):
    kept, [(_, reason)], requests = ask(lambda _: inspection("repair", box=PLOT))
    assert not kept
    assert len(requests) == MAX_INSPECTIONS
    assert "The axis is cut off." in reason


def test_a_label_is_given_once_and_only_to_a_figure(ask):
    def model(request):
        return inspection("no_figure" if "Label: Figure 9" in request.last else "pass")

    kept, rejected, _ = ask(model, [FIGURE, replace(FIGURE, page=2), replace(FIGURE, label="Figure 9")])
    assert [(figure.page, figure.label) for figure in kept] == [(1, "Figure 1")]
    assert [reason for _, reason in rejected] == [
        "page 1 also has a Figure 1",
        "the model sees no such figure: The axis is cut off.",
    ]


def test_a_supplement_may_count_from_one_again(ask):
    kept, _, _ = ask(lambda _: inspection(), [FIGURE, replace(FIGURE, page=2, in_appendix=True)])
    assert [figure.page for figure in kept] == [1, 2]


def test_an_impossible_answer_goes_back(ask):
    script = [inspection("repair", box=PLOT | {"right": 1200}), inspection(box=PLOT), inspection()]
    kept, _, requests = ask(script)
    assert kept[0].box == FIGURE.box
    assert "left < right <= 1000" in requests[1].last
    assert "a pass has null" in requests[2].last


def test_no_figure_is_kept_unchecked(ask):
    with pytest.raises(FaradayError, match=r"could not check.*refused"):
        ask([Refuse("No.")])


def test_a_limit_in_dollars_needs_a_price(ask):
    with pytest.raises(FaradayError, match=r"builder\.price"):
        ask([], words=["builder.model=unlisted", "builder.max_usd=1"])


def test_only_pages_that_may_hide_a_figure_are_surveyed(tmp_path):
    paper, logo = Paper(tmp_path), "330 330 60 60 re f "
    paper.page(logo + PROSE + CURVE)
    paper.page(logo + text(40, 300, "Figure 1 shows the loss.") + "40 200 300 1 re f")
    paper.page(logo + text(40, 300, "Fig. 2. One that was missed."))
    paper.page(logo + "50 50 120 90 re S")
    assert suspect_pages(paper.save().read_bytes(), [FIGURE]) == [3, 4]


def test_an_edge_moves_out_of_ink_only_if_blank_paper_is_near(tmp_path):
    paper = Paper(tmp_path)
    paper.page("100 100 200 200 re f")
    page = PagePicture(scan(paper.save(), 1).read_bytes(), 1)
    assert page.fitted(Box(106, 80, 294, 200)) == pytest.approx((99, 79, 301, 201), abs=1)
