"""What a scene says of a mimic."""

from dataclasses import replace

from ..planning import Mimic


def remarks_on(mimic: Mimic) -> list[str]:
    """Return what `imitate` said of collisions and extrapolation, and the clearance that it kept."""
    demands = mimic.demands
    clearance = [f"Clearance asked for: {1e3 * demands.clearance:g} mm."] * bool(demands.obstacles)
    return clearance + replace(mimic.findings, prices=()).lines()
