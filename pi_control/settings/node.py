"""The parameters that only the nodes and the commands read."""

import dataclasses

from pi_control.settings.controller import Settings
from pi_control.settings.schema import parameter

NODE_NAME = "pi_controller"


@dataclasses.dataclass(frozen=True)
class NodeSettings(Settings):
    model_path: str = parameter(
        str, "", "Node: loads the model from this file if it exists, and saves it there.", live=True
    )
    autostart: bool = parameter(bool, False, "Node: configure, then activate once state arrives.")
    compute_budget: float = parameter(
        float,
        0.5,
        "Node: share of the period after which a step begins no further sweep.",
        bounds=(0.05, 1.0),
        live=True,
    )
    feedback_rate: float = parameter(
        float, 250.0, "Node: most commands a second, feedback included.", bounds=(5.0, 1000.0)
    )
    output: str = parameter(
        str,
        "effort",
        "Node: raw effort on `commands`, or short segments on `joint_trajectory`.",
        choices=("effort", "trajectory"),
    )
    use_measured_effort: bool = parameter(
        bool, False, "Node: learn from `effort` in joint_states, not from what was sent."
    )
    shadow: bool = parameter(
        bool, False, "Node: command nothing, and learn from the controller that drives the rig."
    )
    fault_folder: str = parameter(
        str, "~/.ros/pi_control", "Node: gets a bag of the seconds before each fault. Empty: none."
    )
    require_watchdog: bool = parameter(bool, False, "Node: refuse to activate without a watchdog.")
    watchdog_timeout: float = parameter(
        float, 0.07, "Silence after which the watchdog takes over, s.", bounds=(0.03, 2.0)
    )
