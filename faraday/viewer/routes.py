"""Each address of the viewer, and what answers it. These block, so the server runs them in a thread."""

import json
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from aiohttp import web

from faraday.errors import FaradayError
from faraday.judge.quoting import clean_image
from faraday.viewer.filters import Filters
from faraday.viewer.pages import overview
from faraday.viewer.pages.rollout import heading, rollout_page
from faraday.viewer.pages.search import credit_page, rollouts_page
from faraday.viewer.pages.step import step_page
from faraday.viewer.pages.workspace import commits_page, file_content, files_page
from faraday.viewer.rendering import render
from faraday.viewer.site import Missing, Site, Subject
from faraday.viewer.sources import SPLITS, TASK_ID, Step
from faraday.viewer.stored import Place, rollout_folder

_RUN = "/{key:[0-9a-f]+}"
_STEP = _RUN + f"/{{split:{'|'.join(SPLITS)}}}/{{step:[0-9]{{1,6}}}}"
_ROLLOUT = _STEP + f"/{{task:{TASK_ID}}}/{{number:[0-9]{{1,6}}}}"
_THUMBNAIL = 480


class Visit:
    """One request."""

    def __init__(self, site: Site, request: web.Request) -> None:
        self._site, self._parts, self._query = site, request.match_info, request.query
        self._root = f"/{request.path.split('/')[1]}/"

    def answer(self, route: Callable[["Visit"], web.Response]) -> web.Response:
        try:
            return route(self)
        except (Missing, FileNotFoundError) as error:
            return self._page("fault", {"fault": str(error)}, status=404)
        except (FaradayError, OSError) as error:
            return self._page("fault", {"fault": str(error)}, status=400)

    def home(self) -> web.Response:
        self._site.look_again()
        if len(self._site.subjects) == 1 and not self._site.unreadable:
            raise web.HTTPFound(f"{self._root}{next(iter(self._site.subjects))}/")
        return self._page(
            "home", {"version": overview.version(self._site)} | overview.all_sources(self._site)
        )

    def version(self) -> web.Response:
        return web.json_response(overview.version(self._site))

    def curves(self) -> web.Response:
        return web.json_response(
            text=json.dumps(overview.curves_json(self._site, self._query.getall("run", [])))
        )

    def run(self) -> web.Response:
        return self._page(
            "run", {"version": overview.version(self._site)} | overview.one_source(self._subject)
        )

    def groups(self) -> web.Response:
        """Of the last step that was trained on, or else of the latest."""
        source = self._subject.source
        if not (steps := source.steps()):
            raise Missing("It has no rollouts.")
        step = last if (last := Step("train", len(source.history()))) in steps else steps[0]
        raise web.HTTPFound(f"{self._root}{source.key}/{step.address}")

    def step(self) -> web.Response:
        page = Filters.of({"page": self._query.get("page", "")}).page
        return self._page("step", step_page(self._subject, self._step, page, self._query.get("task")))

    def rollouts(self) -> web.Response:
        return self._page("rollouts", rollouts_page(self._subject, Filters.of(self._query)))

    def credit(self) -> web.Response:
        return self._page("credit", credit_page(self._subject, Filters.of(self._query)))

    def rollout(self) -> web.Response:
        return self._page(
            "rollout", rollout_page(self._subject, self._place, is_whole="whole" in self._query)
        )

    def files(self) -> web.Response:
        values = heading(self._subject, self._place)
        return self._page(
            "files", values | files_page(self._subject.source, self._place, self._query.get("path"))
        )

    def commits(self) -> web.Response:
        values = heading(self._subject, self._place)
        name = self._query.get("commit")
        return self._page("commits", values | commits_page(self._subject.source, self._place, name))

    def download(self) -> web.Response:
        """Under a type and a name that no browser renders, here or once it's saved."""
        path = self._query.get("path", "")
        name = re.sub(r"[^A-Za-z0-9._-]", "_", PurePosixPath(path).name)[-100:]
        return web.Response(
            body=file_content(self._subject.source, self._place, path),
            content_type="application/octet-stream",
            headers={"Content-Disposition": f'attachment; filename="{name}.untrusted"'},
        )

    def gold(self) -> web.Response:
        return self._picture(self._subject.figures.gold(self._parts["task"]))

    def plot(self) -> web.Response:
        source, place = self._subject.source, self._place
        if path := self._query.get("path"):
            return self._picture(file_content(source, place, path))
        return self._picture((rollout_folder(source, place).path / "plot.png").read_bytes())

    @property
    def _subject(self) -> Subject:
        return self._site.subject(self._parts["key"])

    @property
    def _step(self) -> Step:
        return Step(self._parts["split"], int(self._parts["step"]))

    @property
    def _place(self) -> Place:
        return Place(self._step, self._parts["task"], int(self._parts["number"]))

    def _picture(self, content: bytes | None) -> web.Response:
        """Drawn anew, so that only pixels leave."""
        picture = clean_image(content, _THUMBNAIL) if "small" in self._query else clean_image(content)
        if picture is None:
            raise Missing("That is not a picture that can be read.")
        return web.Response(
            body=picture, content_type="image/png", headers={"Cache-Control": "private, max-age=600"}
        )

    def _page(self, template: str, values: dict[str, Any], status: int = 200) -> web.Response:
        subject = self._site.subjects.get(self._parts.get("key", ""))
        frame = {
            "root": self._root,
            "subject": subject,
            "base": f"{self._root}{subject.source.key}/" if subject else self._root,
            "is_one_of_many": len(self._site.subjects) > 1,
        }
        body = render(template, **frame, **values)
        return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


PAGES: dict[str, Callable[[Visit], web.Response]] = {
    "/": Visit.home,
    "/version.json": Visit.version,
    "/curves.json": Visit.curves,
    f"{_RUN}/": Visit.run,
    f"{_RUN}/groups": Visit.groups,
    f"{_RUN}/rollouts": Visit.rollouts,
    f"{_RUN}/credit": Visit.credit,
    _STEP: Visit.step,
    _ROLLOUT: Visit.rollout,
    f"{_ROLLOUT}/files": Visit.files,
    f"{_ROLLOUT}/commits": Visit.commits,
    f"{_ROLLOUT}/download": Visit.download,
}
# They use no index, so any thread may answer them.
PICTURES: dict[str, Callable[[Visit], web.Response]] = {
    f"{_RUN}/gold/{{task:{TASK_ID}}}": Visit.gold,
    f"{_ROLLOUT}/picture": Visit.plot,
}
