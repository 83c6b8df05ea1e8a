"""The shipped PUMA against values from roboticstoolbox-python's DH model.

python benchmarks/puma_reference.py puma560_reference.json
"""

import json
import sys
from pathlib import Path

from common import header, row

import numpy as np

from pi_control import Controller

controller = Controller.from_config("puma560")
body, rest, unit = controller._model.body, np.zeros(6), np.ones(6)
header("pose", "largest difference in", "value")
for name, reference in json.loads(Path(sys.argv[1]).read_text()).items():
    q = np.array(reference["q"])
    ours = {
        "flange_pose": controller.end_effector.pose(q),
        "gravity_torque": body.torque(q, rest, rest),
        "mass_matrix_with_rotors": body.mass_matrix(q),
        "torque_at_unit_velocity_and_acceleration_no_friction": body.torque(q, unit, unit),
    }
    for key, value in ours.items():
        row(name, key, np.abs(value - reference[key]).max())
