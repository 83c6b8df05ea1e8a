"""`init`, the verdicts of `check`, and the report's handling of names."""

import base64
import re
import subprocess
import time
import xml.etree.ElementTree as ET
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest
from rigs import ARM, arm, joint, link, urdf
from ros_rig import PROGRAM

from pi_control import Controller, InputError
from pi_control.cli.main import main
from pi_control.estimation.bring_up import judge_samples
from pi_control.estimation.samples import Sample


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options):
        (tmp_path / "arm.urdf").write_text(text, encoding="utf-8")
        code = main(["init", "arm.urdf", *options])
        return code, "".join(capsys.readouterr())

    return run


def test_init_lists_all_defects_and_its_config_takes_their_fixes(init, tmp_path):
    no_effort = '<limit lower="-1" upper="1" effort="0" velocity="3"/>'
    code, said = init(
        urdf(
            link("upper"),
            link("finger").replace('ixx="0.001"', 'ixx="5"'),
            '<link name="thumb"><visual/></link>',
            joint("shoulder", "base", "upper", limit=no_effort),
            joint("left", "upper", "finger"),
            joint("right", "upper", "thumb", extra='<mimic joint="left"/>'),
        )
    )
    assert code == 0
    for defect in ("effort limit 0", "no body can have", "'thumb' moves but", "mimics 'left'"):
        assert defect in said
    with pytest.raises(InputError, match="`gravity_compensated` is not set"):
        Controller.from_config("arm.yaml")
    config = tmp_path / "arm.yaml"
    text = config.read_text().replace("# gravity_compensated: true or", "gravity_compensated:")
    config.write_text(text.replace("# joint.shoulder.max_effort:", "joint.shoulder.max_effort: 9"))
    assert Controller.from_config(config).robot.max_effort == [9.0]
    assert init(ARM)[0] == 2
    assert "max_effort: 9" in config.read_text()


def test_a_link_may_share_its_name_with_a_locked_joint(init):
    init(ARM.replace('"lower"', '"elbow"'), "--gravity-compensated=false", "--joints", "shoulder")
    q = np.array([0.3])
    ours, plain = Controller.from_config("arm.yaml"), arm(joints=["shoulder"])
    assert ours._model.holding_effort(q) == pytest.approx(plain._model.holding_effort(q))


def test_names_stay_text_in_the_config_and_the_report(init, tmp_path):
    names = ["<script>alert(1)</script>", "yes", "$x^$ #: ü"]
    text = ARM
    for old, new in zip(("yaw", "shoulder", "elbow"), names, strict=True):
        text = text.replace(f'"{old}"', quoteattr(new))
    assert init(text, "--gravity-compensated", "false")[0] == 0
    controller = Controller.from_config("arm.yaml")
    assert list(controller.joints[:3]) == names
    controller.save("arm.pimodel")
    assert main(["report", "arm.yaml"]) == 0
    page = (tmp_path / "arm_report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    chart = ET.fromstring(base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1]))
    assert set(names) <= set(chart.itertext())


def failures(rate=200, speed=0.5, stamp=lambda t: t, velocity=lambda v: v, gap_s=0.0, noise=1.0):
    controller, rng = arm(), np.random.default_rng(0)
    times = np.arange(0.0, 3.0, 1 / rate)
    times[len(times) // 2 :] += gap_s
    size = speed / 3 * np.array([1.0, 1.0, 0.5, 1.0])
    q = size * np.sin(3 * times)[:, None] + noise * rng.normal(0, 1e-4, (len(times), 4))
    v = 3 * size * np.cos(3 * times)[:, None] + noise * rng.normal(0, 0.01, q.shape)
    q[:, 1] = (q[:, 1] + 2 * np.pi) % (2 * np.pi) - np.pi  # the yaw flips between ±π
    v[:, 0] = velocity(v[:, 0])
    samples = list(map(Sample, stamp(times), q, v, v))
    findings = judge_samples(controller.robot, controller.settings, samples, times, True)
    return [f"{finding.subject}: {finding.seen}" for finding in findings if finding.fix]


@pytest.mark.parametrize(
    "rig",
    [
        {},
        {"speed": 0.0},
        {"noise": 20.0},
        {"speed": 0.0, "noise": 20.0},
        {"velocity": lambda v: v * np.nan},
        {"stamp": lambda t: t + 3600},
    ],
)
def test_a_sound_rig_passes(rig):
    assert failures(**rig) == []


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        ({"velocity": lambda v: -v}, "velocity of elbow: has the wrong sign"),
        ({"velocity": lambda v: 2 * v}, "velocity of elbow: has the wrong scale"),
        ({"velocity": lambda v: 0 * v}, "velocity of elbow: has the wrong scale"),
        ({"velocity": lambda v: v + 0.05, "speed": 0.0}, "velocity of elbow: has an offset"),
        ({"rate": 20}, "rate: 20 Hz"),
        ({"gap_s": 0.2}, "jitter"),
        ({"stamp": lambda t: 0.5 * t}, "stamps: run at 0.50"),
        ({"stamp": lambda t: np.floor(100 * t + 1e-6) / 100}, "stamps: 0 go back and 300 repeat"),
    ],
)
def test_each_fault_of_a_rig_fails_its_own_line(rig, message):
    (failure,) = failures(**rig)
    assert failure.startswith(message)


def test_check_without_a_robot_names_the_topic():
    line = [*PROGRAM, "check", "cartpole", "--ros-args", "-r", f"__ns:=/nobody_{time.time_ns()}"]
    result = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert re.search(r"FAIL  state: nothing came on /nobody_\d+/joint_states", result.stdout)
