"""Skills: tasks in stages, cut at the gripper's events and learned in the frames of their places.

This layer stands on costs, planning and learning. `Cost.load` and `learn` find it by name, as the registry
finds a method, and `imitate` asks a `Skill` to plan itself.
"""
