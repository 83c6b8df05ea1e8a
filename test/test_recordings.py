"""Reading CSV and bags, and `fit`'s verdicts."""

import re

import numpy as np
import pytest
from recorded import as_csv, messages_of, titles, waved, write_bag
from rigs import ARM, ARM_JOINTS, arm, plant_for
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, MultiArrayDimension

from pi_control import InputError
from pi_control.cli.main import main
from pi_control.recordings.evaluation.fitting import fit, hold_out, offline_controller
from pi_control.recordings.readers import csv_file
from pi_control.recordings.readers.reading import read_recording
from pi_control.recordings.report.learned import joint_lessons

COULOMB, VISCOUS, SPRING = (0.3, 0.4, 1.0, 0.6), (0.2, 0.3, 2.0, 0.4), (1.5, 0.0, 0.0, 0.0)
HEADER = ",".join(titles(ARM_JOINTS))


@pytest.fixture(scope="module")
def controller():
    return arm()


@pytest.fixture(scope="module")
def rows(controller):
    nature = {"coulomb": COULOMB, "viscous": VISCOUS, "spring": SPRING, "command_delay": 0.01}
    return waved(plant_for(controller, **nature), 12.0, 200)


@pytest.fixture
def read(controller, tmp_path):
    def read_table(source, settings=controller.settings, **chosen):
        if isinstance(source, str):
            (tmp_path / "log.csv").write_bytes(source.encode())
            source = tmp_path / "log.csv"
        recording = read_recording(source, controller.robot, settings, **chosen)
        table = np.column_stack([recording.times, recording.q, recording.v, recording.efforts])
        return table, recording.rejected

    return read_table


def semicolons(text):
    return text.replace(",", ";")


def decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


def retitled(new_titles):
    return lambda text: text.replace(HEADER, ",".join(new_titles))


SAVED_FORMS = {
    "semicolons": semicolons,
    "decimal commas": lambda text: decimal_commas(semicolons(text)),
    "quoted decimal commas": lambda text: decimal_commas(re.sub(r"([^,\n]+)", r'"\1"', text)),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "title rows": lambda text: "Bench test, time, day 2\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n", 5).replace("\n", "\n,,,\n", 2),
    "upper case": str.upper,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "numpy's header": lambda text: "# " + text,
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "a row of units": lambda text: text.replace(
        "\n", "\ns" + ",rad" * 4 + ",rad/s" * 4 + ",Nm" * 4 + "\n", 1
    ),
    "numbered": retitled(["t", *(f"{kind}{j}" for kind in ("q", "dq", "tau") for j in range(4))]),
    "as PlotJuggler": retitled(
        ["__time", *(f"/joint_states/{t.replace('.', '/')}" for t in titles(ARM_JOINTS)[1:])]
    ),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_csv_as_people_save_it_means_the_same(read, rows, form):
    table, rejected = read(SAVED_FORMS[form](as_csv(rows[:50], ARM_JOINTS)))
    np.testing.assert_allclose(table, rows[:50], rtol=1e-7)
    assert not rejected


def test_units_in_titles_are_converted_and_a_column_can_be_named(read, rows):
    scaled = rows[:50] * [1e3, 180 / np.pi, *[1] * 11]
    text = as_csv(scaled, ARM_JOINTS).replace("time", "Clock (ms)")
    text = text.replace("elbow.position", "elbow_position_deg").replace("yaw.effort", "M2")
    table, _ = read(text, columns={"time": "clock", "yaw.effort": "m2"})
    np.testing.assert_allclose(table, rows[:50], rtol=1e-7)


def test_incomplete_rows_are_counted(read, rows):
    lines = as_csv(rows[:50], ARM_JOINTS).splitlines()
    lines[5], lines[-1] = re.sub(",[^,]*", ",", lines[5], count=1), lines[-1][:20]
    table, rejected = read("\n".join(lines))
    assert len(table) == 48
    assert rejected == {"time, position or effort missing": 1, "row cut short": 1}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (decimal_commas, "line 2 has .* cells under 13 titles"),
        (lambda text: semicolons(text).replace("\n0.01;", "\n1,000;"), "line 4.*decimal mark"),
        (lambda text: text.replace("\n0.01,", "\n0.01 s,"), "line 4: 'time' is '0.01 s'"),
        (lambda text: text.replace("yaw.effort", "current"), "--column yaw.effort=TITLE"),
        (lambda text: text.replace("yaw.effort", "yaw.effort (A)"), "is in 'a'"),
        (lambda text: text.replace("yaw.velocity", "yaw_pos"), "any of .* could be yaw.position"),
        (lambda text: re.sub(r"\n0\.", "\n", text), r"time \(ms\)"),
        (lambda text: text.partition("\n")[2], "no row of column titles"),
        (lambda text: "\0\1" * 100_000, "no row of column titles"),
        (lambda text: HEADER, "0 usable samples"),
    ],
)
def test_a_bad_csv_is_refused_with_its_cause(read, rows, spoil, message):
    with pytest.raises(InputError, match=message):
        read(spoil(as_csv(rows[:50], ARM_JOINTS)))


def test_an_oversized_csv_is_refused_unread(read, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(csv_file.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path / "huge.csv")


def shuffled(state, rng):
    order = rng.permutation(len(state.name))
    names, q, v = (
        np.array(f)[order].tolist() for f in (state.name, state.position, state.velocity)
    )
    return [
        JointState(
            header=state.header, name=[*names, "finger"], position=[*q, 0.0], velocity=[*v, 0.0]
        )
    ]


def split(state, rng):
    return [
        JointState(
            header=state.header,
            name=state.name[s],
            position=state.position[s],
            velocity=state.velocity[s],
        )
        for s in (slice(0, 1), slice(1, 4))
    ]


def beside_a_gripper(state, rng):
    return [state, JointState(name=["finger"], position=[np.nan])]


def an_hour_behind(state, rng):
    state.header.stamp.sec -= 3600
    return [state]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("edit", [shuffled, split, beside_a_gripper, an_hour_behind])
def test_a_bag_as_drivers_fill_it_means_the_same(read, rows, tmp_path, storage, edit):
    rng = np.random.default_rng(0)
    messages = [
        (topic, t, edited)
        for topic, t, message in messages_of(rows[:100], ARM_JOINTS, 5000.0)
        for edited in (edit(message, rng) if topic == "/joint_states" else [message])
    ]
    table, rejected = read(write_bag(tmp_path / "bag", messages, storage))
    table[:, 0] -= table[0, 0]
    np.testing.assert_allclose(table, rows[:100], atol=1e-5)
    assert not rejected


def test_commands_are_averaged_between_samples_and_never_assumed(read, rows, tmp_path):
    states = [m for m in messages_of(rows[:200], ARM_JOINTS) if m[0] == "/joint_states"]
    states[3][2].position[0] = np.nan
    sent = {1000.101: [1.0] * 4, 1000.204: [6.0] * 4, 1000.3: [9.0], 1000.31: [np.nan] * 4}
    commands = [("/commands", t, Float64MultiArray(data=data)) for t, data in sent.items()]
    commands[1][2].layout.dim = [MultiArrayDimension(label="joints", size=4)]
    table, rejected = read(write_bag(tmp_path / "bag", states + commands))
    np.testing.assert_allclose(table[[0, -1], 0], [1000.105, 1000.45])
    np.testing.assert_allclose(table[:, -1], [1.0] * 19 + [2.0] + [6.0] * 50, atol=1e-6)
    assert rejected == {
        "no recent command": 129,
        "position not finite": 1,
        "command without 4 finite efforts": 2,
    }


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bad_bag_is_refused_with_its_cause(read, rows, tmp_path, storage):
    messages = list(messages_of(rows[:300], ARM_JOINTS))
    with pytest.raises(InputError, match="use_measured_effort"):
        read(write_bag(tmp_path / "states", messages[::2], storage))
    with pytest.raises(InputError, match=r"Its joints are \['a', 'b', 'c', 'd'\]"):
        read(write_bag(tmp_path / "other", messages_of(rows[:9], "abcd"), storage))
    bag = write_bag(tmp_path / "cut", messages, storage)
    (file,) = (path for path in bag.iterdir() if path.suffix != ".yaml")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match="damaged"):
        read(bag)


def test_a_fit_finds_the_delay_the_friction_and_the_spring(controller, rows, tmp_path):
    bag = write_bag(tmp_path / "bag", messages_of(rows, ARM_JOINTS))
    learner = offline_controller(controller.settings)
    recording = read_recording(bag, learner.robot, learner.settings)
    (lesson,), (test,) = hold_out(learner.robot, [recording])
    assert lesson.times[-1] < test.times[0]
    result = fit(learner, [lesson], [test])
    errors, urdf_errors = np.std(result.forecasts.errors), np.std(result.forecasts.urdf_errors)
    assert not result.problems
    assert errors < 0.2 * urdf_errors
    assert result.forecasts.held.mean() > 0.9
    assert learner.status.delay_s == pytest.approx(0.01, abs=0.003)
    lessons = joint_lessons(learner._model, learner._learner.snapshot().memory.snapshot())
    np.testing.assert_allclose([x.coefficients[0] for x in lessons], COULOMB, rtol=0.35)
    elbow = lessons[0].residual
    slope = np.diff(np.interp([-0.2, 0.2], elbow.x, elbow.mean))[0] / 0.4
    assert slope == pytest.approx(SPRING[0], rel=0.4)


@pytest.fixture
def run_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arm.urdf").write_text(ARM)
    main(["init", "arm.urdf", "--gravity-compensated", "false", "--joints", *ARM_JOINTS])

    def run(table, *options):
        (tmp_path / "log.csv").write_text(as_csv(table, ARM_JOINTS))
        code = main(["fit", "arm.yaml", "log.csv", *options])
        return code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[:300], "moves for under 2 s"),
        (lambda rows: rows * ([1] * 9 + [0] * 4), "efforts stay at"),
        (lambda rows: rows * ([1] * 9 + [1000] * 4), "not current"),
        (lambda rows: rows * ([1] + [57.3] * 8 + [1] * 4), "in rad or m"),
    ],
)
def test_poor_data_gives_no_model(run_fit, rows, tmp_path, spoil, message):
    code, said = run_fit(spoil(rows))
    assert code != 0
    assert "too poor" in said
    assert message in said
    assert not (tmp_path / "arm.pimodel").exists()


def test_fit_overwrites_nothing_unasked(run_fit, rows, tmp_path):
    (tmp_path / "arm.pimodel").write_text("notes")
    assert "--resume" in run_fit(rows)[1]
    assert "no pi_control model" in run_fit(rows, "--replace")[1]
    assert (tmp_path / "arm.pimodel").read_text() == "notes"
