"""A goal that was sent to a controller's action, and what has become of it. It needs no import of rclpy."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

STATUS_SUCCEEDED, STATUS_CANCELED = 4, 5
"""Of `action_msgs/GoalStatus`."""

ERROR_CODES = {
    -1: "INVALID_GOAL",
    -2: "INVALID_JOINTS",
    -3: "OLD_HEADER_TIMESTAMP",
    -4: "PATH_TOLERANCE_VIOLATED",
    -5: "GOAL_TOLERANCE_VIOLATED",
}
"""Of the result of `control_msgs/FollowJointTrajectory`."""


class GoalState(Enum):
    SENT = auto()
    REJECTED = auto()
    ACTIVE = auto()
    SUCCEEDED = auto()
    ENDED = auto()
    """Aborted or cancelled: the controller holds the robot, or has given it to another goal."""


class Goal:
    """Follows the future that `ActionClient.send_goal_async` returns.

    Args:
        changed: called after each answer of the controller.

    Attributes:
        reason: why the goal has `ENDED`, in the controller's words.
        stalled: whether a gripper has ended it as something stopped its fingers.
    """

    def __init__(self, response: Any, changed: Callable[[], None]) -> None:
        self.state, self.reason = GoalState.SENT, ""
        self.stalled = False
        self._changed, self._unwanted = changed, False
        self._handle: Any = None
        response.add_done_callback(self._on_response)

    def cancel(self) -> None:
        """Cancel the goal now, or as soon as it is accepted."""
        self._unwanted = True
        if self.state is GoalState.ACTIVE:
            self._handle.cancel_goal_async().add_done_callback(self._on_cancel)

    def _on_cancel(self, future: Any) -> None:
        """A controller that slows down before it gives its result is left to do so."""
        if future.result().goals_canceling and self.state is GoalState.ACTIVE:
            self.state, self.reason = GoalState.ENDED, "cancelled"
            self._changed()

    def _on_response(self, future: Any) -> None:
        self._handle = future.result()
        self.state = GoalState.ACTIVE if self._handle.accepted else GoalState.REJECTED
        if self._unwanted:
            self.cancel()
        if self._handle.accepted:
            self._handle.get_result_async().add_done_callback(self._on_result)
        self._changed()

    def _on_result(self, future: Any) -> None:
        status, result = future.result().status, future.result().result
        # Some controllers report a failure by the error code of a goal that has "succeeded".
        code, self.stalled = getattr(result, "error_code", 0), bool(getattr(result, "stalled", False))
        self.state = GoalState.SUCCEEDED if status == STATUS_SUCCEEDED and not code else GoalState.ENDED
        details = [ERROR_CODES.get(code, f"error {code}")] * bool(code)
        details += filter(None, [getattr(result, "error_string", "").strip(" .\n")])
        self.reason = ": ".join(["cancelled" if status == STATUS_CANCELED else "aborted", *details])
        self._changed()
