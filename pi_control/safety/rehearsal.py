"""A kernel loads on its first call, which would hold up a stop by 0.4 s or far more."""

import numpy as np

from pi_control.dynamics.verified import VERIFIED
from pi_control.robot.robot import Robot
from pi_control.safety.handover import pack, unpack
from pi_control.safety.stop import MAX_BRAKING_S
from pi_control.safety.supervisor import Supervisor
from pi_control.settings.controller import Settings


def rehearse(robot: Robot, settings: Settings) -> None:
    """Take a throwaway supervisor through a handover and a stop, so that each kernel has run."""
    supervisor, q = Supervisor(robot, settings), robot.sample_positions(1)[0]
    supervisor.trust(supervisor.untried._replace(error_share=VERIFIED))
    unpack(supervisor, pack(supervisor), 0.0, 0.01)
    supervisor.stop()
    for t in (0.02, 0.03, 0.04, 2.0 * MAX_BRAKING_S):
        supervisor.sense(t, np.append(q, 0.0 * q))
        supervisor.stop_command(t)
