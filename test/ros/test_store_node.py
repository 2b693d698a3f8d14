"""Tests that the store node accepts areas and announces every change to them."""

from area_factories import make_square_area
from ros_rig import Rig, wait_until

# isort: split
from mtrl_interfaces import msg
from mtrl_interfaces.srv import SetAreas
from std_msgs.msg import String

from mtrl_ros.memory.store import Store
from mtrl_ros.ros.adapters.messages import to_message


def test_area_changes_from_service_and_direct_writes_are_published(tmp_path):
    with Rig(tmp_path, nodes=("store",)) as rig:
        messages, client = [], rig.node.create_client(SetAreas, "store/set_areas")
        rig.node.create_subscription(String, "store/areas_changed", messages.append, 10)
        wait_until(lambda: client.service_is_ready() and "store" in rig.diagnostics, "the store")

        def set_areas(*names):
            areas = [to_message(make_square_area(name, 0), msg.Area) for name in names]
            response = client.call_async(SetAreas.Request(room="wing", areas=areas))
            return wait_until(response.result, "the answer").error

        assert "two areas are named" in set_areas("spa", "Spa")
        assert set_areas("203") == ""
        with Store(rig.directory / "memory.sqlite") as store:
            assert [area.name for area in store.load_areas("wing")] == ["203"]
            store.set_areas("annex", [make_square_area("301", 0)])
        wait_until(lambda: len(messages) == 2, "both changes")
        assert [message.data for message in messages] == ["wing", "annex"]
