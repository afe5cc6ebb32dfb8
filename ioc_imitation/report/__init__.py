"""One offline page on what a cost says, how well it imitates and how far to trust it."""

from .page import explain, report_html

__all__ = ["explain", "report_html"]
