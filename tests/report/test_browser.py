"""The pages in Chromium."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from reports import MARKUP, build_crossing_people, store_poor_result, store_result
from rigs import build_standing_poses

import mvps
from mvps.report.batch import BatchRow, render_batch_index
from mvps.run import main

playwright_api = pytest.importorskip("playwright.sync_api")
expect = playwright_api.expect

PHONE = {"viewport": {"width": 400, "height": 700}, "has_touch": True}
# The bounding box of person 0's green pixels in the 3D view, and the view's size.
MEASURE_PERSON = """canvas => {
    const { width, height } = canvas, xs = [], ys = [];
    const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
    for (let i = 0; i < pixels.length; i += 4) {
        const [red, green, blue, alpha] = pixels.subarray(i, i + 4);
        if (alpha === 255 && green > red + 40 && green > blue + 15) {
            xs.push((i / 4) % width);
            ys.push(Math.floor(i / 4 / width));
        }
    }
    return [Math.min(...xs), ys[0], Math.max(...xs), ys.at(-1), width, height];
}"""


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    with playwright_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    return store_poor_result(tmp_path_factory.mktemp("result"))


@pytest.fixture
def open_page(browser):
    """A context manager that fails on a script error or on a request to a network."""

    @contextmanager
    def open_page(path, **options):
        page, problems = browser.new_page(**options), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda log: log.type == "error" and problems.append(log.text))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))
        page.goto(path.as_uri())
        yield page
        page.close()
        assert not [problem for problem in problems if "ERR_FILE_NOT_FOUND" not in str(problem)]

    return open_page


@pytest.fixture
def page(open_page, result_directory):
    with open_page(result_directory / "report.html") as page:
        yield page


def measure_person(page):
    """The centre and the height of person 0, who must be wholly inside the 3D view."""
    left, top, right, bottom, width, height = page.eval_on_selector("#scene", MEASURE_PERSON)
    assert 0 < left < right < width - 1 and 0 < top < bottom < height - 1
    return (left + right) / 2, bottom - top


def get_chart_point(page, chart_index, fraction):
    plot = page.locator(".u-over").nth(chart_index)
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2


def read_frames_at_chart_ends(page, chart_index):
    frames = []
    for fraction in (0.004, 0.996):
        page.mouse.move(*get_chart_point(page, chart_index, fraction))
        frames.append(int(page.locator(".legend > :first-child").first.inner_text().split()[1]))
    return frames


def test_verdict_comes_first_and_separates_repaired_from_open(page):
    assert page.inner_text("h1") == MARKUP and page.title().startswith(MARKUP)
    assert page.inner_text("header + * h2").startswith("Poor")
    badges = page.locator(".findings .badge")
    assert badges.all_inner_texts() == ["Poor", "Open", "Repaired"]
    assert len(set(badges.evaluate_all("all => all.map(b => getComputedStyle(b).color)"))) == 3
    assert "Confidence is the estimated probability" in page.inner_text(".verdict")


def test_reason_links_to_its_frames_person_and_joint(page):
    page.click(".verdict >> text=frames 120–129")
    assert (page.input_value("#frame"), page.input_value("#person")) == ("120", "1")
    expect(page.locator("#scene")).to_be_in_viewport()
    assert "left_wrist 0.900 ± 0.020 m" in page.locator(".panel .legend").last.inner_text()
    assert read_frames_at_chart_ends(page, 0) == pytest.approx([75, 175], abs=1)


def test_charts_compare_sides_and_share_cursor_and_zoom(page):
    knees = page.locator(".legend").first.inner_text()
    angles = [float(angle) for angle in re.findall(r"knee_angle_[lr] (\S+) ± ", knees)]
    assert angles == pytest.approx([90, 0], abs=3)
    page.mouse.move(*get_chart_point(page, 0, 75 / 199))
    assert page.locator(".legend > :first-child").all_inner_texts() == ["Frame 75"] * 4
    errors = page.inner_text("#residual-chart .legend")
    assert "cam1 saw nobody" in errors and f"{MARKUP} 2.0 px" in errors
    scene = measure_person(page)
    page.mouse.click(*get_chart_point(page, 1, 150 / 199))
    assert page.input_value("#frame") == "150" and measure_person(page) != scene
    page.mouse.move(*get_chart_point(page, 0, 0.25))
    page.mouse.down()
    page.mouse.move(*get_chart_point(page, 0, 0.5), steps=3)
    page.mouse.up()
    assert read_frames_at_chart_ends(page, 3) == pytest.approx([50, 100], abs=1)
    assert page.input_value("#frame") == "150"
    page.click("#time-reset")
    assert read_frames_at_chart_ends(page, 1) == pytest.approx([0, 199], abs=1)


def test_person_joint_axis_and_side_can_be_chosen(page):
    page.select_option("#person", "1")
    page.click("#add-chart")
    panel = page.locator(".panel").last
    for selector, label in ((".quantity", "hip"), (".axis", "x"), (".side", "right")):
        panel.locator(selector).select_option(label=label)
    assert panel.locator(".legend > *").all_inner_texts() == [
        "Frame 0",
        "right_hip 0.900 ± 0.020 m",
    ]
    panel.locator(".remove").click()
    assert page.locator(".uplot").count() == 4


def test_actors_are_mapped_to_people_of_distinct_colours(page):
    assert re.findall(r"(\d)\s+Person (\d)", page.inner_text("#actors")) == [("7", "1"), ("8", "0")]
    get_colours = "all => all.map(e => e.style.getPropertyValue('--colour').trim())"
    colours = page.locator("#actors .person").evaluate_all(get_colours)
    legend = page.locator("#confidence-chart .legend > [style]").evaluate_all(get_colours)
    assert colours == legend[::-1] and colours[0] != colours[1]


def test_frames_can_be_stepped_typed_and_played(page):
    page.fill("#frame", "17")
    page.press("#frame", "Enter")
    for button in ("#next-frame", "#next-frame", "#previous-frame"):
        page.click(button)
    assert (page.input_value("#frame"), page.inner_text("#time")) == ("18", "0.72 s")
    page.click("#play")
    expect(page.locator("#frame")).not_to_have_value("18")


def test_keyboard_operates_the_view_the_charts_and_the_images(page):
    def press_keys(key, count=1):
        for _ in range(count):
            page.keyboard.press(key)

    press_keys("Tab", 2)
    expect(page.locator("#scene")).to_be_focused()
    expect(page.locator("#scene")).to_have_css("outline-style", "solid")
    centre, height = initial = measure_person(page)
    press_keys("ArrowLeft", 4)
    assert measure_person(page) != initial
    press_keys("0")
    press_keys("+", 15)
    assert measure_person(page)[1] > 1.3 * height
    press_keys("0")
    press_keys("Shift+ArrowRight", 40)
    assert measure_person(page)[0] > centre + 50
    press_keys("0")
    assert measure_person(page) == initial
    page.locator(".uplot").first.press("Shift+ArrowRight")
    assert page.input_value("#frame") == "10"
    tile = page.locator(".tiles button").nth(1)
    tile.press("Enter")
    expect(page.locator("dialog canvas")).to_be_in_viewport(ratio=1)
    press_keys("ArrowRight")
    assert page.inner_text("#enlarged-title") == "cam3"
    press_keys("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    expect(tile).to_be_focused()


def test_phone_has_touch_gestures_and_no_overflow(open_page, result_directory):
    with open_page(result_directory / "report.html", **PHONE) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        page.locator("#scene").scroll_into_view_if_needed()
        box, height = page.locator("#scene").bounding_box(), measure_person(page)[1]
        session = page.context.new_cdp_session(page)
        for kind, spread in (
            ("touchStart", 30),
            ("touchMove", 40),
            ("touchMove", 60),
            ("touchEnd", 0),
        ):
            points = [{"x": 200 + sign * spread, "y": box["y"] + 100} for sign in (-1, 1) if spread]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        assert measure_person(page)[1] > 1.3 * height
        page.tap("#scene-reset")
        assert measure_person(page)[1] == height
        page.touchscreen.tap(*get_chart_point(page, 0, 0.5))
        expect(page.locator("#frame")).to_have_value(re.compile("^(9[89]|10[01])$"))
        page.locator(".tiles button").first.tap()
        expect(page.locator("dialog canvas")).to_be_in_viewport(ratio=1)
        assert page.locator("dialog canvas").bounding_box()["width"] > 360


@pytest.mark.parametrize(
    "options", [{}, PHONE | {"color_scheme": "dark"}], ids=["desktop", "phone"]
)
def test_report_is_accessible(open_page, result_directory, options):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    with open_page(result_directory / "report.html", **options) as page:
        results = axe.run(page)
        assert not results.violations_count, results.generate_report()


def test_batch_index_is_accessible_and_links_to_reports(open_page, result_directory, tmp_path):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    record = store_result(tmp_path / "a #1", *build_crossing_people(3), verdict="good")
    rows = [
        BatchRow("", MARKUP, "done", Path("a #1"), record),
        BatchRow("", "b", "failed", error=MARKUP),
    ]
    (tmp_path / "index.html").write_bytes(render_batch_index(rows))
    with open_page(tmp_path / "index.html", **PHONE) as page:
        assert page.locator(".badge").all_inner_texts() == ["good", "failed"]
        assert not axe.run(page).violations_count
        page.get_by_role("link").click()
        expect(page.locator(".verdict h2")).to_contain_text("Good")


@pytest.mark.parametrize(
    ("name", "width"), [("report.html", 0), ("report_with_footage.html", 1440)]
)
def test_page_works_when_sent_alone(open_page, result_directory, tmp_path, name, width):
    assert main([str(result_directory), "--export", "html"]) == 0
    with open_page(Path(shutil.copy(result_directory / name, tmp_path))) as page:
        assert page.eval_on_selector("figure img", "image => image.naturalWidth") == width
        assert page.locator(".absent").first.is_visible() == (not width)
        assert measure_person(page)[1] > 50


@pytest.mark.parametrize("frames", [[], [0]], ids=["nobody", "one frame"])
def test_smallest_results_have_a_working_page(open_page, tmp_path, frames):
    store_result(tmp_path, build_crossing_people(1)[0], build_standing_poses(frames, frames))
    with open_page(tmp_path / "report.html") as page:
        assert ("Nobody was found" in page.inner_text(".verdict")) == (not frames)
        for button in ("#next-frame", "#time-zoom-in", "#scene-zoom-in", "#add-chart", "#play"):
            page.click(button)
        assert page.input_value("#frame") == "0"


def test_browser_plays_the_video(open_page, tmp_path):
    mvps.save_video(*build_crossing_people(10), tmp_path / "a.mp4")
    (tmp_path / "a.html").write_text("<video src=a.mp4 muted></video>")
    with open_page(tmp_path / "a.html") as page:
        metadata = page.evaluate(
            """async () => {
                const video = document.querySelector("video");
                await video.play();
                await new Promise((onended, onerror) => Object.assign(video, {onended, onerror}));
                return [video.duration, video.videoWidth / video.videoHeight];
            }"""
        )
    assert metadata == pytest.approx([0.4, 3])
