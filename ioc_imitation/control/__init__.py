"""Solvers of optimal control: one problem, one Riccati sweep, and Newton's method on top of them."""
