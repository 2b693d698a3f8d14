"""Tests the console page in a real browser against real nodes, by touch and by keyboard."""

import re
import signal

import pytest
from console_helpers import find_free_port, require_program
from ros_rig import ROBOT_NODES, GoTo, Rig, wait_until
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from mtrl_ros.common.records.area import Access
from mtrl_ros.memory.store import Store

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1100, "height": 640}}
HTML_NAME = "<img src=x onerror=alert(1)>"
TIMEOUT_MS = 90_000
POSITION_FOLLOWING = 4  # the DOM's DOCUMENT_POSITION_FOLLOWING
COUNT_CLEANED_PIXELS = """() => {
  const canvas = document.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xfff2d9b5).length;
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=TIMEOUT_MS)
    with playwright.sync_playwright() as driver:
        offline_flags = [
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-quic",
        ]
        yield driver.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", *offline_flags]
        )


@pytest.fixture(scope="module")
def shared_rig(browser, tmp_path_factory):
    """A rig with one namespaced robot, configured to use a fleet store."""
    directory, nodes = tmp_path_factory.mktemp("console"), (*ROBOT_NODES, "sim", "console")
    options = {"console_port": find_free_port(), "store": "/anna/store", "speed": 2.0}
    with Rig(directory, nodes, "/anna", **options) as rig:
        yield rig.wait_until_ready()


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.call_service("cancel")
    shared_rig.wait_for_state("idle")


@pytest.fixture
def robot_store(rig):
    with Store(rig.parameters["memory"]) as store:
        yield store


def open_page(browser, rig, device):
    """Yield the page on `device`; then fail on overflow, errors, dialogs or external requests."""
    address, errors = f"http://127.0.0.1:{rig.parameters['console_port']}/", []
    wait_until(lambda: f"The console is at {address}" in rig.read_log(), "the console")
    with browser.new_context(**device) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog) or dialog.dismiss())
        page.on(
            "request",
            lambda request: (
                request.url.startswith((address, "data:")) or errors.append(request.url)
            ),
        )
        page.goto(address)
        expect(find_button(page, "window")).to_be_visible()
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not errors


@pytest.fixture
def phone_page(browser, rig):
    yield from open_page(browser, rig, PHONE)


@pytest.fixture
def desktop_page(browser, rig):
    yield from open_page(browser, rig, DESKTOP)


def find_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tap_buttons(page, *names):
    for name in names:
        find_button(page, name).tap()


def tap_floor(page, *points):
    """Tap the map at `points`, calibrated from the labels `window` and `door`, 1 m apart."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    window, door = (find_button(page, name).bounding_box() for name in ("window", "door"))
    scale = door["y"] - window["y"]
    for x, y in points:
        left = door["x"] + door["width"] / 2 + (x - 2.5) * scale
        page.touchscreen.tap(left, door["y"] - 4 - (y - 0.5) * scale)


def tab_to(page, target):
    expect(target).to_be_enabled()
    element = target.element_handle()
    for _ in range(40):
        if not (
            position := element.evaluate("x => x.compareDocumentPosition(document.activeElement)")
        ):
            return
        page.keyboard.press("Shift+Tab" if position & POSITION_FOLLOWING else "Tab")
    raise AssertionError(f"{target} is not reachable with 40 Tab presses")


def press_buttons(page, *names):
    for name in names:
        tab_to(page, find_button(page, name))
        page.keyboard.press("Enter")


def expect_heading(page, text):
    expect(page.get_by_role("heading", level=1)).to_have_text(text)


def test_areas_are_drawn_edited_cleaned_and_reported_by_touch(phone_page, rig, robot_store):
    tap_buttons(phone_page, "Edit", "Draw area")
    tap_floor(phone_page, (0, 0), (3, 2))
    tap_buttons(phone_page, "Save", "area_1", "Split")
    tap_floor(phone_page, (1.2, 0.3), (1.2, 1.7))
    tap_buttons(phone_page, "Save", "area_1_2")
    phone_page.get_by_role("textbox", name="Name").fill(HTML_NAME)
    phone_page.get_by_role("combobox", name="Lanes").select_option("straight")
    tap_buttons(phone_page, "Save", "Draw keepout")
    tap_floor(phone_page, (1.6, 1.5), (2.0, 2.0))
    tap_buttons(phone_page, "Save")
    expect(find_button(phone_page, "keepout_1")).to_be_visible()
    right, left, keepout = robot_store.load_areas("cell")
    assert (left.name, left.rules.lanes) == (HTML_NAME, "straight")
    assert left.shape.bounds == pytest.approx((0, 0, 1.2, 2), abs=0.06)
    assert right.shape.bounds == pytest.approx((1.2, 0, 3, 2), abs=0.06)
    assert keepout.rules.access is Access.KEEP_OUT

    tap_buttons(phone_page, "Clean")
    assert phone_page.evaluate(COUNT_CLEANED_PIXELS) == 0
    tap_floor(phone_page, (0.9, 1.7))
    tap_buttons(phone_page, f"Clean {HTML_NAME}")
    expect_heading(phone_page, f"Cleaning {HTML_NAME}")
    wait_until(lambda: phone_page.evaluate(COUNT_CLEANED_PIXELS) > 2000, "cleaned floor on the map")
    tap_buttons(phone_page, "Pause")
    expect_heading(phone_page, "Paused")
    wait_until(rig.is_stopped, "the robot to stand")
    tap_buttons(phone_page, "area_1", "Then clean area_1")
    expect(phone_page.get_by_role("list", name="Jobs that wait")).to_contain_text("area_1")
    tap_buttons(phone_page, "Resume")
    rig.wait_until_moving()
    tap_buttons(phone_page, "Dock")
    expect_heading(phone_page, "Stopped, with work left")
    assert rig.trajectory[-1].distance_to(rig.trajectory[0]) < 0.2

    tap_buttons(phone_page, "History")
    expect(phone_page.frame_locator("iframe").locator("body")).to_contain_text(HTML_NAME)
    with phone_page.expect_download() as download:
        phone_page.get_by_role("link", name="Proof as CSV").tap()
    assert HTML_NAME in download.value.path().read_text("utf-8-sig")


def test_goal_is_sent_and_place_is_saved_by_keyboard(desktop_page, rig, robot_store):
    press_buttons(desktop_page, "Go to")
    tab_to(desktop_page, desktop_page.get_by_role("group", name="Map"))
    for key in ("ArrowDown", "ArrowDown", "Enter"):  # from the middle of the floor
        desktop_page.keyboard.press(key)
    press_buttons(desktop_page, "Go there")
    expect_heading(desktop_page, "On its way")
    rig.wait_for_state("idle")
    x, y, _ = rig.trajectory[-1]
    assert x == pytest.approx(1.5, abs=0.2) and 0.65 < y < 1

    press_buttons(desktop_page, "Edit", "Add place")
    tab_to(desktop_page, desktop_page.get_by_role("textbox", name="Name"))
    desktop_page.keyboard.type("bin\n")
    expect(find_button(desktop_page, "bin")).to_be_visible()
    (place,) = (place for place in robot_store.load_places("cell") if place.name == "bin")
    assert place.pose.distance_to(rig.trajectory[-1]) < 0.1
    press_buttons(desktop_page, "bin")
    tab_to(desktop_page, desktop_page.get_by_role("textbox", name="Name"))
    desktop_page.keyboard.type("tray\n")
    expect(find_button(desktop_page, "bin")).to_be_hidden()
    press_buttons(desktop_page, "tray", "Delete")
    expect(find_button(desktop_page, "tray")).to_be_hidden()
    assert "no place named" in rig.run_action(GoTo, place="bin").reason

    press_buttons(desktop_page, "Go to", "dock", "Go to dock", "Stop")
    wait_until(lambda: robot_store.load_summaries("cell")[-1].place == "dock", "the errand to end")
    press_buttons(desktop_page, "Robots")
    expect(desktop_page.locator("#fleet li")).to_have_text([re.compile("anna(Ready|Stopped)")])


def test_rooms_are_segmented_and_clean_is_scheduled_by_keyboard(desktop_page, rig, robot_store):
    robot_store.set_areas("cell", [])
    press_buttons(desktop_page, "Edit", "Find rooms")
    (area,) = wait_until(lambda: robot_store.load_areas("cell"), "the room to be found")
    press_buttons(desktop_page, "Schedule", "Add a clean", "Fri", area.name, "Save")
    expect(desktop_page.locator("#entries")).to_contain_text(
        f"Mon, Tue, Wed, Thu at 10:00{area.name}"
    )
    tab_to(desktop_page, desktop_page.locator("#entries button"))
    desktop_page.keyboard.press("Enter")
    press_buttons(desktop_page, "Delete")
    expect(desktop_page.get_by_text("Nothing is scheduled.")).to_be_visible()


def test_emergency_stop_and_lost_link_are_shown_and_job_survives_console_restart(phone_page, rig):
    stop = rig.node.create_publisher(Bool, "emergency_stop", 2)
    wait_until(stop.get_subscription_count, "the driver to listen")
    stop.publish(Bool(data=True))
    expect_heading(phone_page, "Emergency stop")
    wait_until(lambda: rig.state.was_stopped, "the stop latch")
    tap_buttons(phone_page, "Clear the stop")
    expect(phone_page.get_by_role("alert")).to_contain_text("release it first")
    stop.publish(Bool(data=False))
    expect(phone_page.get_by_role("status").first).to_contain_text("Check the robot")
    expect(find_button(phone_page, "Clean everything")).to_be_disabled()
    tap_buttons(phone_page, "Clear the stop", "Clean everything")
    rig.wait_until_moving()

    # Like a Wi-Fi outage: the connection stays open but silent.
    rig.processes["console"].send_signal(signal.SIGSTOP)
    expect_heading(phone_page, "No link to the robot")
    rig.kill_node("console")
    stage, cleaned_m2 = rig.state.stage, rig.state.cleaned_m2
    rig.start_node("console")
    expect_heading(phone_page, re.compile("Cleaning"))
    wait_until(lambda: rig.state.cleaned_m2 > cleaned_m2, "the clean to go on")
    assert (rig.state.state, rig.state.stage) == ("working", stage)
    tap_buttons(phone_page, "Stop")
    expect_heading(phone_page, "Stopped, with work left")

    rig.kill_node("console")  # a short stop between jobs, which the console never sees
    for is_pressed in (True, False):
        stop.publish(Bool(data=is_pressed))
    wait_until(lambda: rig.state.was_stopped, "the stop latch")
    clean_process = rig.start_node("clean")
    rig.start_node("console")
    assert clean_process.wait(120) == 1
    del rig.processes["clean"]
    expect_heading(phone_page, "Emergency stop")
    response = phone_page.request.post(f"{phone_page.url}api/clean", data={})
    assert "emergency stop" in response.json()["error"]
    assert rig.state.state == "idle"
    assert rig.call_with_retry("clear_stop", Trigger).success
    expect(find_button(phone_page, "Clean everything")).to_be_enabled()
