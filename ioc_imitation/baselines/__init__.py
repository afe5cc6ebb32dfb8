"""Imitation without a cost: movement primitives, behaviour cloning and DAgger."""
