"""Services that save, reset and roll back the model."""

import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import rclpy.task
from rclpy.callback_groups import ReentrantCallbackGroup
from std_srvs.srv import Trigger

from pi_control.control.controller import Controller
from pi_control.learning.saved_model import write_model
from pi_control.resources import resolve


class ModelServices:
    def __init__(self, node: Any, controller: Controller, path: Callable[[], str]) -> None:
        self._node, self._controller, self._path = node, controller, path
        self._writer = ThreadPoolExecutor(1)
        actions = {
            "~/checkpoint_model": controller.checkpoint,
            "~/rollback_model": controller.rollback,
            "~/reset_model": controller.forget,
        }
        self._services = [
            node.create_service(Trigger, name, _trigger(action)) for name, action in actions.items()
        ]
        # Its own group, so that the control loop runs on while the reply waits for the file.
        group = ReentrantCallbackGroup()
        save = node.create_service(
            Trigger, "~/save_model", self._save_and_reply, callback_group=group
        )
        self._services.append(save)

    def save(self) -> Future[Path | None] | None:
        """Begin to write the model, if `model_path` is set."""
        path = self._path()
        if not path:
            return None
        writing = self._writer.submit(write_model, resolve(path), self._controller.snapshot())
        writing.add_done_callback(functools.partial(self._log, path))
        return writing

    def close(self) -> None:
        self._writer.shutdown()
        for service in self._services:
            self._node.destroy_service(service)

    def _log(self, path: str, writing: Future[Path | None]) -> None:
        if error := writing.exception():
            self._node.get_logger().error(f"The model is not saved. {error}")
        else:
            kept = f" The previous file is kept as {writing.result()}." * bool(writing.result())
            self._node.get_logger().info(f"The model is saved in {path}.{kept}")

    async def _save_and_reply(self, _: Any, response: Any) -> Any:
        writing = self.save()
        if writing is None:
            response.message = "`model_path` is not set. Set it to the file to write."
            return response
        written = rclpy.task.Future(executor=self._node.executor)
        writing.add_done_callback(lambda _: written.set_result(None))
        await written
        response.success = writing.exception() is None
        response.message = str(writing.exception() or self._path())
        return response


def _trigger(action: Callable[[], None]) -> Callable[[Any, Any], Any]:
    def serve(_: Any, response: Any) -> Any:
        action()
        response.success = True
        return response

    return serve
