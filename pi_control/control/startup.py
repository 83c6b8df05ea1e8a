"""A controller that goes on from where the last one stopped."""

from concurrent.futures import Executor

from pi_control.control.controller import Controller
from pi_control.control.settings import Settings
from pi_control.resources import resolve


def resumed_controller(settings: Settings, refit_executor: Executor | None = None) -> Controller:
    """With the model at `model_path`, if that file exists."""
    controller = Controller(settings, refit_executor)
    if settings.model_path and resolve(settings.model_path).exists():
        controller.load(settings.model_path)
    return controller
