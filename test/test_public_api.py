"""Pins the released names that users import, call or type. Add to them; never rename one."""

import inspect
import json
import pkgutil
from dataclasses import fields
from pathlib import Path

import pytest
import typer

from mtrl_ros.cli.app import app
from mtrl_ros.parameters.schema import SCHEMA
from mtrl_ros.ros.bringup.graph import get_arguments

RELEASED = json.loads((Path(__file__).parent / "data/release_interface.json").read_text("utf-8"))

# By module: `name`, `Class.member`, or either with the documented `(parameters)`. Those before `*`
# keep their positions, and those after it are passed by keyword.
PYTHON_API = {
    "common.errors": "MtrlError",
    "common.geometry": "Pose",
    "common.robot": "Robot(*,radius_m,tool_width_m)",
    "experiments.lookahead": "reproduce(*,seed,quick)",
    "experiments.mazes": "maze",
    "experiments.output": "ExperimentOutput.results",
    "learning.environments": """Environment learn_tasks(*,steps,seed) learner_for(*,seed)
        TaskResult.reward TaskResult.episodes""",
    "learning.learner": """Learner(states,actions,settings,seed) Learner.act(state,explore)
        Learner.observe(state,action,reward,next_state,terminated)
        Learner.practise(task,steps,optimal) Learner.finish_task Learner.add_solved_task(task)
        Learner.restart_task(seed) Learner.save(path) Learner.load(path) Learner.values
        Learner.mean Learner.deviation Learner.total_reward
        LearnerSettings(*,method,discount,backups,epsilon,step_size,fade_steps,temperature)""",
    "learning.levels": "run_pilots choose_levels(*,planning_s)",
    "learning.lookahead": "printed_return n_step_return",
    "learning.paths": """Maze(successors,start,goal) PathSettings(*,levels,returns)
        learn_maze(*,seed) PathsResult.learning_steps""",
    "learning.routing": """Graph RouteValues(*,goals,mean,deviation,levels) RouteValues.update
        RouteValues.route(start,estimate) RouteValues.backups RouteValues.solve
        RouteValues.action_values""",
    "learning.spaces": "Numbering.element Numbering.number",
    "learning.tasks": "Task(successors,probabilities,rewards) Task.optimal_values(discount)",
    "mapping.areas.editing": "rename remove set_options merge split draw",
    "mapping.areas.files": "read_areas",
    "mapping.areas.finding": "find_areas",
    "mapping.map_files": "load_map",
    "memory.store": "Store.recall(room)",
    "parameters.lockstep": "load_options",
    "paths.path": """CoveragePath.length_m CoveragePath.time_s CoveragePath.coverage
        CoveragePath.reason CoveragePath.sections CoveragePath.poses
        CoveragePath.write_csv(*,sections)""",
    "paths.planning": """
        plan_coverage(*,zone,areas,clean,in_order,keepout,robot,thoroughness,memory)""",
    "sim.day_picture": "draw_day",
    "sim.results": "PlayedDay.line",
    "sim.run": "play_day(world,day,*,options,watch) Lockstep.sim",
    "sim.scoring": "TrueDay(world,day,trajectory)",
    "sim.simulator": "Simulator.carry(pose) Simulator.jump",
    "sim.world": "load_world",
    "ros.client": """MtrlError Outcome.DONE Outcome.PARTIAL Outcome.CANCELLED Outcome.FAILED
        RobotClient(namespace,*,room,timeout_s) RobotClient.wait_until_ready(timeout_s)
        RobotClient.clean(areas,*,zone) RobotClient.go_to(goal) RobotClient.pause
        RobotClient.resume RobotClient.cancel RobotClient.return_to_dock RobotClient.clear_stop
        RobotClient.plan(areas,*,zone,start,radius_m,tool_width_m) RobotClient.state
        Task.wait(timeout_s) Task.cancel Task.feedback Task.outcome Task.reason Task.summary
        PlannedPath.path PlannedPath.sections PlannedPath.length_m PlannedPath.time_s
        PlannedPath.coverage PlannedPath.reason""",
}


def has_attribute(owner, name):
    """Return whether `owner` has `name`, counting a class's fields and instance attributes."""
    if hasattr(owner, name) or name in getattr(owner, "__dataclass_fields__", ()):
        return True
    return inspect.isclass(owner) and name in owner.__init__.__code__.co_names


def check_parameters(function, expected):
    actual = [name for name in inspect.signature(function).parameters if name != "self"]
    positional = expected[: expected.index("*")] if "*" in expected else expected
    assert actual[: len(positional)] == positional, function
    assert set(expected) - {"*"} <= set(actual), function


def iter_commands(command, path="mtrl"):
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, f"{path} {name}")


COMMANDS = dict(iter_commands(typer.main.get_command(app)))


@pytest.mark.parametrize("module", PYTHON_API)
def test_documented_python_names_and_parameters_exist(module):
    if module.startswith("ros."):
        pytest.importorskip("rclpy", reason="ROS is not installed")
    for entry in PYTHON_API[module].split():
        path, _, parameters = entry.removesuffix(")").partition("(")
        owner_path, _, name = path.rpartition(".")
        owner = pkgutil.resolve_name(f"mtrl_ros.{module}:{owner_path}")
        assert has_attribute(owner, name), entry
        if parameters:
            check_parameters(getattr(owner, name), parameters.split(","))


def test_released_commands_and_flags_exist():
    for path, released_flags in RELEASED["commands"].items():
        parameters = COMMANDS[path].params
        flags = {
            flag for parameter in parameters for flag in parameter.opts + parameter.secondary_opts
        }
        assert set(released_flags.split()) <= flags, path


def test_every_command_and_option_has_a_sentence_of_help():
    for path, command in COMMANDS.items():
        for subject in (command, *command.params):
            assert len((subject.help or "").split()) >= 3, (path, subject.name)


def test_released_ros_parameters_exist():
    for node, released_names in RELEASED["parameters"].items():
        names = {field.name for settings in SCHEMA[node] for field in fields(settings)}
        assert set(released_names.split()) <= names, node


def test_released_launch_arguments_exist():
    for graph, released_names in RELEASED["launch_arguments"].items():
        names = {argument.name for argument in get_arguments(graph)}
        assert set(released_names.split()) <= names, graph
