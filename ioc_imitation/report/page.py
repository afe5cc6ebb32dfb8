"""The page: the verdict, then the motions, then the details."""

from collections.abc import Callable
from pathlib import Path

from .. import __version__
from ..costs import Cost
from ..costs.words import counted
from ..demonstrations.task import quiet
from ..errors import InputError
from ..files import PathLike, write_text
from ..learning.verdict import verdict
from ..parallel import one_blas_thread
from ..skills.skill import Skill
from ..skills.verdict import verdict as skill_verdict
from .markup import Html, definitions, join, note, number, tag
from .motions import detour_section, imitation_section
from .skill import skill_sections
from .spread import spread_section
from .study import Study
from .trust import bound_section, determination_section, fit_section
from .words import cost_section

SECTIONS = {
    "imitation": ("Demonstrations and mimics", imitation_section),
    "spread": ("Where the demonstrations agree", spread_section),
    "cost": ("The cost", cost_section),
    "detour": ("What a detour costs", detour_section),
    "weights": ("What the data determined", determination_section),
    "fit": ("Each recording", fit_section),
    "bound": ("The error bound", bound_section),
}

# The page itself has no script. The scene's frame inherits this policy, and has.
HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'unsafe-inline'; "
    'style-src \'unsafe-inline\'; img-src data:"><link rel="icon" href="data:,">'
)


def explain(cost: Cost, output: PathLike, *, progress: Callable[[str], None] = quiet) -> None:
    """Write one offline page on what a cost says, how well it imitates and how far to trust it."""
    if Path(output).suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"The report is a web page, and {output} is not named as one. Use report.html.")
    write_text(output, report_html(cost, progress=progress))


def report_html(cost: Cost, *, progress: Callable[[str], None] = quiet) -> str:
    """Return the page that `explain` writes."""
    with one_blas_thread():
        if isinstance(cost, Skill):
            opening = definitions(skill_verdict(cost))
            return document(f"The learned skill of {cost.system.name}", opening, skill_sections(cost))
        study = Study.of(cost, progress)
        sections = {key: (title, text) for key, (title, write) in SECTIONS.items() if (text := write(study))}
    title = f"{'The learned cost' if cost.demonstrations else 'A cost'} of {cost.system.name}"
    opening = join(definitions(verdict(cost, study.evidence)), _failures(study), note(_origin(study)))
    return document(title, opening, sections)


def document(title: str, summary: Html, sections: dict[str, tuple[str, Html]]) -> str:
    """Return a page of sections, each a title and its content under an anchor."""
    style = Html(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
    links = tag("nav", (tag("a", name, href=f"#{key}") for key, (name, _) in sections.items()))
    body = tag(
        "body",
        tag("header", tag("h1", title), summary, links),
        tag(
            "main", (tag("section", tag("h2", name), text, id=key) for key, (name, text) in sections.items())
        ),
        tag("footer", f"Written by ioc_imitation {__version__}."),
    )
    page = "<!DOCTYPE html>\n" + tag(
        "html", tag("head", HEAD, tag("title", title), tag("style", style)), body, lang="en"
    )
    return page.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def _origin(study: Study) -> str:
    cost, evidence = study.cost, study.evidence
    facts = [
        cost.demonstrations and counted(len(cost.demonstrations), "demonstration"),
        evidence.method and f"method {evidence.method}",
        evidence.family and f"family {evidence.family}",
        f"{number(cost.duration)} s in {cost.steps} {cost.integrator} steps",
    ]
    return " \N{MIDDLE DOT} ".join(str(fact) for fact in facts if fact)


def _failures(study: Study) -> Html | None:
    if not study.failures:
        return None
    return tag("p.warning", f"No optimal motion was found for {counted(len(study.failures), 'task')}.")
