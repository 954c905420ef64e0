"""The report in Firefox and WebKit, through their WebDrivers."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from reports import store_poor_result

webdriver = pytest.importorskip("selenium.webdriver")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait


def find_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


@contextmanager
def start_firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = find_program("firefox", "firefox-esr")
    options.add_argument("-headless")
    with webdriver.Firefox(
        options, webdriver.FirefoxService(find_program("geckodriver"))
    ) as driver:
        yield driver


@contextmanager
def start_webkit():
    """WebKitGTK has no headless mode, so it gets a virtual display."""
    driver_path = find_program("WebKitWebDriver")
    command = [find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as display:
        try:
            environment = os.environ | {"DISPLAY": f":{display.stdout.readline().strip()}"}
            environment["LC_ALL"] = "C"  # which is no valid language tag
            service = webdriver.WebKitGTKService(driver_path, env=environment)
            with webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service) as driver:
                yield driver
        finally:
            display.terminate()


@pytest.mark.filterwarnings("ignore:setting remote_server_addr")
@pytest.mark.parametrize("start_browser", [start_firefox, start_webkit])
def test_links_charts_view_and_images_work(tmp_path, start_browser):
    def find_element(selector):
        return driver.find_element("css selector", selector)

    def wait_until(condition):
        WebDriverWait(driver, 30, 0.1).until(lambda _: condition())

    def read_scene():
        return driver.execute_script("return document.getElementById('scene').toDataURL()")

    store_poor_result(tmp_path)
    with start_browser() as driver:
        driver.get((tmp_path / "report.html").as_uri())
        find_element(".verdict .link").click()
        wait_until(lambda: find_element("#frame").get_property("value") == "120")
        assert "left_wrist" in find_element(".panel:last-child .legend").text
        scene = read_scene()
        find_element("#scene-zoom-out").click()
        wait_until(lambda: read_scene() != scene)
        find_element("#time-reset").click()
        find_element(".u-over").click()
        wait_until(lambda: find_element("#frame").get_property("value") in ("99", "100"))
        find_element(".tiles button").click()
        wait_until(find_element("dialog").is_displayed)
        assert find_element("figure img").get_property("naturalWidth") == 1440
        find_element("#close-enlarged").send_keys(webdriver.Keys.ESCAPE)
        wait_until(lambda: not find_element("dialog").is_displayed())
