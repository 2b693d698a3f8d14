"""The warning that `max_contact_speed_m_s` caps `max_speed_m_s`."""

import pytest
from factories import write_map
from typer.testing import CliRunner

from mtrl_ros.cli.app import app
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.resources import find_config_directory
from mtrl_ros.common.robot import Robot
from mtrl_ros.parameters.live import LiveSettings
from mtrl_ros.parameters.lockstep import load_options

EXPECTED = "max_contact_speed_m_s caps the forward speed at 0.31 m/s"


@pytest.fixture
def fast_profile(tmp_path):
    path = tmp_path / "fast.yaml"
    path.write_text("/**: {ros__parameters: {max_speed_m_s: 0.7}}")
    return path


def test_lockstep_options_log_the_cap(fast_profile, caplog):
    load_options(params_file=fast_profile)
    assert caplog.text.count(EXPECTED) == 1


def test_uncapped_robots_cause_no_warning(caplog):
    for path in (find_config_directory() / "profiles").iterdir():
        load_options(path.stem)
    assert not caplog.records
    assert not Robot(max_speed_m_s=0.7, max_contact_speed_m_s=0.7).get_speed_cap_warning()


def test_plan_command_prints_the_cap(fast_profile, tmp_path):
    """The invalid `--out` ends the command before it plans."""
    options = ["--start", "1", "1", "0", "--out", "path.txt", "--profile", str(fast_profile)]
    assert EXPECTED in CliRunner().invoke(app, ["plan", str(write_map(tmp_path)), *options]).output


def test_live_change_reports_the_cap():
    live = LiveSettings()
    live.initial_settings["max_speed_m_s"] = Robot(max_speed_m_s=0.6)
    assert EXPECTED in live.check_value("max_speed_m_s", 0.5)
    assert live.check_value("max_speed_m_s", 0.2) == ""
    with pytest.raises(MtrlError, match=f"no higher than the 0.6 .*{EXPECTED}"):
        live.check_value("max_speed_m_s", 0.7)
