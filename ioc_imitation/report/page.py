"""The page: a summary, then six sections."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from .. import __version__
from ..costs import Cost
from ..demonstrations.task import quiet
from ..errors import InputError
from ..files import PathLike, write_text
from ..parallel import one_blas_thread
from ..skills.skill import Skill
from .markup import Html, counted, join, number, tag
from .motions import imitation_section, timing_section
from .skill import skill_sections
from .study import Study
from .trust import bound_section, determination_section, fit_section, open_weights
from .words import cost_section

SECTIONS = {
    "cost": ("The cost", cost_section),
    "imitation": ("Expert and mimic", imitation_section),
    "timing": ("What mattered when", timing_section),
    "weights": ("What the data determined", determination_section),
    "fit": ("How the recordings fit", fit_section),
    "bound": ("The bound and the measured error", bound_section),
}

POOR = 0.15
"""An RMS imitation error above this share of the largest move is called poor."""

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
            return _page(f"The learned skill of {cost.system.name}", [], skill_sections(cost))
        study = Study.of(cost, progress)
        sections = {key: (title, write(study)) for key, (title, write) in SECTIONS.items()}
    title = f"{'The learned cost' if cost.demonstrations else 'A cost'} of {cost.system.name}"
    return _page(title, [tag("p.note", _origin(study)), _figures(study), _warnings(study)], sections)


def _page(title: str, summary: list[Html | None], sections: dict[str, tuple[str, Html]]) -> str:
    style = Html(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
    links = tag("nav", (tag("a", name, href=f"#{key}") for key, (name, _) in sections.items()))
    body = tag(
        "body",
        tag("header", tag("h1", title), summary, links),
        tag(
            "main", (tag("section", tag("h2", name), text, id=key) for key, (name, text) in sections.items())
        ),
        tag("footer", f"Written by ioc_imitation {__version__}. Units are SI."),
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


def _figures(study: Study) -> Html | None:
    """Return the few numbers that say how it went."""
    evidence, cards, loose = study.evidence, [], open_weights(study)
    if evidence.imitation_error is not None:
        moves = study.moves
        unit = study.cost.system.units[moves.argmax()]
        scale = f"; largest move {number(moves.max(), 2)} {unit}" if moves.any() else ""
        cards.append((number(evidence.imitation_error, 2), study.unit, f"RMS imitation error{scale}"))
    if fits := [each.projection_error for each in evidence.records if each.projection_error is not None]:
        floor = float(np.sqrt(np.mean(np.square(fits))))
        cards.append((number(floor, 2), study.unit, "RMS misfit of recordings and model"))
    if loose is not None:
        total = len(study.terms)
        cards.append((str(total - len(loose)), f"of {total}", "weights are determined by the data"))
    drawn = [
        tag("div", tag("strong", value), f" {unit}", tag("small", meaning)) for value, unit, meaning in cards
    ]
    return tag("div.cards", join(drawn)) if drawn else None


def _warnings(study: Study) -> Html:
    """Return what a reader must know before any detail."""
    evidence, lines = study.evidence, []
    if (evidence.imitation_error or 0) > POOR * study.moves.max() > 0:
        lines.append("This cost imitates its demonstrations poorly. Do not read its weights as the expert's.")
    if study.failures:
        lines.append(
            f"No optimal motion was found for {counted(len(study.failures), 'task')}; see section 2."
        )
    if evidence.rival_distance is not None:
        lines.append("The mimic is a local optimum only: a cheaper motion was found; see section 6.")
    return join(tag("p.warning", line) for line in lines)
