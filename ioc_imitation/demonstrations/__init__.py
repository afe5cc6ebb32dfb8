"""From recordings to demonstrations: matched to a system, checked, and projected onto its dynamics."""
