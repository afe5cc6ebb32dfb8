"""The experiments of the paper."""

EXPERIMENTS = (
    "figure3",
    "figure4",
    "table1",
    "table5",
    "figure5",
    "figure6",
    "table2",
    "table3",
    "figure7",
    "figure2",
)
"""In the order that `all` runs them: the longest is last."""

METHODS = ("hjb-sos", "triangle-sos", "triangle")
