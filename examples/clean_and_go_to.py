"""Clean a little and then run an errand, with the Python client.

mtrl launch hotel_clean days:=0 speed:=10
python examples/clean_and_go_to.py /mtrl_sim window
"""

import sys

from mtrl_ros.ros.client import MtrlError, Outcome, RobotClient

ENOUGH_M2 = 2.0


def main(namespace: str, place: str) -> bool:
    with RobotClient(namespace) as robot:
        robot.wait_until_ready()
        task = robot.clean()
        while task.wait(1.0) is None:
            if state := task.feedback:
                print(f"{state.state}: {state.cleaned_m2:.1f} m², {state.remaining_s:.0f} s to go")
                if state.cleaned_m2 > ENOUGH_M2:
                    task.cancel()
        print(f"the clean is {task.outcome}: {task.reason}")

        errand = robot.go_to(place)
        outcome = errand.wait(600.0)
        print(f"the errand is {outcome or 'still running'}", errand.reason)
        return outcome is Outcome.DONE


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        sys.exit(not main(*sys.argv[1:]))
    except MtrlError as error:
        sys.exit(f"error: {error}")
