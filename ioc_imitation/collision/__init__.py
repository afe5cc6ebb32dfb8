"""The links' geometry: checking a motion against obstacles and the robot itself, and steering round them."""
