"""The body as a hypothesis: what the demonstrations show that the robot's description lacks."""
