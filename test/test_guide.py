"""docs/your-robot.md, command by command, on an arm that the package does not ship."""

import re
import shlex
from pathlib import Path

import numpy as np
from recorded import Waver, write_bag
from rigs import ARM
from ros_rig import PROGRAM
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64MultiArray
from visualization_msgs.msg import MarkerArray

from pi_control.cli.main import main
from pi_control.ros.isolation import child

GUIDE = Path(__file__).parents[1] / "docs" / "your-robot.md"
GOAL = [0.4, -0.3, 0.5, 0.05]


class Reader:
    """Types the guide's `pi-control` commands, in their order."""

    def __init__(self, capsys):
        blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
        lines = [shlex.split(line, comments=True) for line in "".join(blocks).splitlines()]
        self.commands = [words[1:] for words in lines if words[:1] == ["pi-control"]]
        self._capsys = capsys

    def words(self, command):
        assert self.commands[0][0] == command
        return self.commands.pop(0)

    def run(self, command, edit=lambda word: word):
        code, said = main(list(map(edit, self.words(command)))), self._capsys.readouterr()
        assert code == 0, said
        return said.out

    def start(self, bench, command):
        _, _, _, config, *rest = self.words(command)
        return bench.start(command, config, **dict(word.split(":=") for word in rest[1::2]))

    def check(self, bench, words=None):
        line = [*PROGRAM, *(words or self.words("check")), "--seconds=1.5"]
        # A test machine is no real-time system.
        line += [
            "--set=state_timeout=1",
            "--set=rate=10",
            "--ros-args",
            "-r",
            f"__ns:={bench.namespace}",
        ]
        with open("check.log", "w") as log, child(line, stdout=log, stderr=log) as process:
            bench.until(lambda: process.poll() is not None, 180)
        return process.returncode, Path("check.log").read_text()


def listen(bench, kind, topic):
    heard = []
    bench.node.create_subscription(kind, f"pi_controller/{topic}", heard.append, 1)
    return heard


def test_the_whole_guide(tmp_path, monkeypatch, capsys, make_bench):
    monkeypatch.chdir(tmp_path)
    Path("my_arm.urdf").write_text(ARM)
    reader, model = Reader(capsys), Path("my_arm.pimodel")
    assert "'slider' has an inertia that no body can have" in reader.run("init")
    assert "Success" in reader.run("run")
    assert not model.exists()

    # Someone else's controller drives, and a recorder runs.
    bench = make_bench("my_arm.yaml", coulomb=(0.4, 0.6, 0.3, 1.0), viscous=(0.3,))
    driver = bench.node.create_publisher(Float64MultiArray, "commands", 1)
    waver, began, recorded = Waver(bench.plant.robot, np.zeros(4)), bench.t, []

    def drive(state):
        effort = waver.effort(bench.t - began, np.array(state.position), np.array(state.velocity))
        command = Float64MultiArray(data=effort.tolist())
        driver.publish(command)
        recorded.extend([("/joint_states", bench.t, state), ("/commands", bench.t, command)])
        return [state]

    bench.edit = drive
    code, said = reader.check(bench)
    assert code == 0, said
    assert re.search(r"velocity of elbow: (0\.9|1\.0)", said)

    advice = listen(bench, Float64MultiArray, "shadow_commands")
    urdf_errors = listen(bench, JointState, "plot/urdf_prediction_error")
    shadow = reader.start(bench, "node")
    bench.until(lambda: advice and urdf_errors, 180)
    code, said = reader.check(bench, ["check", "my_arm.yaml"])
    assert (code, re.findall("FAIL.*", said)) == (1, ["FAIL  command publishers: rivals: bench"])
    bench.until(
        lambda: (
            3 * float(bench.status["prediction_error"])
            < float(bench.status["urdf_prediction_error"])
        ),
        30,
    )
    assert bench.node.count_publishers(driver.topic_name) == 1
    assert np.ptp([message.data for message in advice], axis=0).all()
    bench.until(lambda: bench.t - began > 12.0, 20)
    shadow.terminate()
    bench.until(lambda: shadow.poll() is not None)
    assert model.exists()

    # The rig is parked, and its brakes hold it until the next command.
    bench.edit = lambda state: [state]
    bench.node.destroy_publisher(driver)
    bench.spin(0.1)
    bench.commands.clear()
    bench.plant.v[:] = 0.0
    write_bag(Path("driven"), recorded, "SQLITE3")
    learned, bare = map(float, re.search(r"all +(\S+) +(\S+)", reader.run("fit")).groups())
    assert learned < 0.3 * bare
    reader.run("report")
    page = Path("my_arm_report.html").read_text(encoding="utf-8")
    assert "Learned friction" in page
    assert not re.search(r"(src|href)=\"(?!data:)", page)

    reader.start(bench, "watchdog")
    reader.start(bench, "node")
    code, said = reader.check(bench)
    assert code == 0, said
    assert not bench.commands
    markers, fitted = listen(bench, MarkerArray, "markers"), model.read_bytes()
    bench._clients.clear()
    assert bench.change("configure")
    assert bench.change("activate"), bench.log()
    bench.send("goal", JointState(position=GOAL))
    bench.holds(GOAL, 0.02, seconds=0.5)
    path, *spreads = markers[-1].markers
    end = path.points[-1]
    assert path.header.frame_id == "base"
    assert len(spreads) == 4
    np.testing.assert_allclose(
        [end.x, end.y, end.z], bench.plant.frame.pose(np.array(GOAL))[:3, 3], atol=0.02
    )

    bench.send("estop", Bool(data=True))
    bench.until(lambda: "before the fault are in" in bench.log(), 60)
    (bag,) = (tmp_path / "faults").iterdir()
    reader.run("report", lambda word: str(bag) if "fault_" in word else word)
    page = Path("fault.html").read_text(encoding="utf-8")
    for section in ("The e-stop was pressed", "Learning curve", "Step time", "image/gif"):
        assert section in page
    assert model.read_bytes() != fitted
    assert not reader.commands
