"""Loading a kernel takes tens of milliseconds, which must never happen while in command."""

import subprocess
import sys

import numpy as np
from numba.core.dispatcher import Dispatcher
from rigs import PUMA_POSE, Loop, simulated

from pi_control.control.warm_up import warm_up


def loaded_kernels():
    modules = [module for name, module in sys.modules.items() if name.startswith("pi_control.")]
    kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)}
    return {(k.__name__, signature) for k in kernels for signature in k.signatures}


def kernels_loaded_late():
    controller, plant = simulated("puma560", scenario={"command_delay": 0.02})
    plant.advance(np.zeros(6), 0.02)
    plant.reset()
    warm_up(controller.settings)
    early, loop = loaded_kernels(), Loop(controller, plant).probe().run(1.5, PUMA_POSE)
    controller.tune(horizon=20, position_weight=2)
    controller.set_trajectory([0.5], [PUMA_POSE + 0.1])
    loop.run(0.5)
    controller.set_pose_goal(controller.end_effector.pose(PUMA_POSE)[:3, 3])
    plant.set_payload(5.0)
    loop.run(1.0)
    controller.sense(loop.t, plant.q, None, loop.efforts[-1])
    controller.feedback(loop.t)
    controller.tune(keep_out=[*controller.end_effector.pose(PUMA_POSE)[:3, 3], 0.1])
    controller.add_cost("slow", lambda q, v, u: 0.1 * v)
    assert not loop.run(0.2).controller.fault, controller.fault
    controller.stop()
    loop.run(0.1)
    controller.rollback()
    return loaded_kernels() - early


def test_the_warm_up_runs_every_kernel_that_control_needs():
    result = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert result.stdout.strip() == "set()", result.stderr


if __name__ == "__main__":
    print(kernels_loaded_late())
