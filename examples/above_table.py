"""A cost of your own: the tool must stay above a table, though the goal lies below it."""

import numpy as np

from pi_control import Controller

TABLE_M = 0.75
tool = Controller.from_config("puma560").end_effector


def above_table(q, v, u):
    """For rows of states: how far the tool is below a margin of 2 cm, weighted."""
    height = tool.positions(q)[:, 2:]
    return 100.0 * np.maximum(TABLE_M + 0.02 - height, 0.0)


controller = Controller.from_config("puma560")
controller.add_cost("table", above_table)
controller.set_pose_goal([0.6, 0.1, 0.6])
