"""After an emergency stop, the job queue rejects every command that would move the robot."""

import pytest
from job_fakes import FakeBase
from lockstep_helpers import run_for
from rooms import make_room

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.session import JobState
from mtrl_ros.control.supervisor import EMERGENCY_STOP
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options

WORLD = make_room(1.6, 1.0)
ERRAND = Request("room", goal=Pose(1.0, 0.4))


def press_and_release_stop(run):
    run.supervisor.on_stop(EMERGENCY_STOP, True)
    run.supervisor.on_stop(EMERGENCY_STOP, False)
    run_for(run, 1)


@pytest.mark.parametrize("state", ["idle", "paused", "restarted"])
def test_commands_are_rejected_until_latch_is_cleared(tmp_path, state):
    run = Lockstep(WORLD, 1, StoreClient(None, tmp_path), Options())
    if state != "idle":
        run.queue.submit_goal(PendingGoal(Request("room")))
        run_for(run, 2)
    press_and_release_stop(run)
    if state == "restarted":
        run = Lockstep(WORLD, 1, StoreClient(None, tmp_path), Options())
    queue, rest_pose = run.queue, run.sim.pose
    for send_command in (
        lambda: queue.submit_goal(PendingGoal(Request("room"))),
        lambda: queue.submit_goal(PendingGoal(Request("room"), waits_for_boot=True)),
        lambda: queue.submit_goal(PendingGoal(ERRAND)),
        lambda: queue.return_to_dock("room"),
        queue.resume_if_clear,
    ):
        with pytest.raises(MtrlError, match=r"emergency stop.*clear_stop"):
            send_command()
        run_for(run, 0.3)
    assert queue.get_state().can_resume == (state != "idle")
    queue.clear_stop()
    run_for(run, 1)
    assert run.sim.pose == rest_pose
    if state == "idle":
        queue.submit_goal(PendingGoal(ERRAND))
    else:
        queue.resume_if_clear()
    run_for(run, 2)
    assert run.sim.pose != rest_pose


def test_goal_accepted_before_stop_does_not_undock_until_resumed():
    docking_client = FakeBase()
    run = Lockstep(WORLD, 1, StoreClient(None), Options(), docking_client)
    run.queue.submit_goal(PendingGoal(Request("room")))
    run.supervisor.on_stop(EMERGENCY_STOP, True)
    run.queue.on_status(run.supervisor.update_command(run.sim.time_s))
    run_for(run, 1)
    with pytest.raises(MtrlError, match="release it first"):
        run.queue.resume()
    assert (run.session.state, docking_client.actions) == (JobState.PAUSED, [])
    run.supervisor.on_stop(EMERGENCY_STOP, False)
    run.tick()
    run.queue.resume()
    assert (run.session.state, docking_client.actions) == (JobState.UNDOCKING, ["undock"])
