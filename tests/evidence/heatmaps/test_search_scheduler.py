import cv2
import numpy as np

from mvps.evidence.heatmaps.person_detector import SearchLevel
from mvps.evidence.heatmaps.regions import Region
from mvps.evidence.heatmaps.scheduler import SearchScheduler

FPS = 25
PERSON = Region(200, 180, 200, 0)


def list_search_frames(frame_count, get_discs, get_regions):
    scheduler, frames = SearchScheduler(), []
    for frame in range(frame_count):
        image = np.zeros((360, 640, 3), np.uint8)
        for centre in get_discs(frame):
            cv2.circle(image, centre, 20, (255, 255, 255), -1)
        if scheduler.start_frame([image, None], frame / FPS, [get_regions(frame), []]):
            frames.append(frame)
    return frames


def test_detector_is_skipped_while_only_tracked_people_move():
    frames = list_search_frames(125, lambda n: [(170 + n // 2, 180)], lambda n: [PERSON])
    assert frames == [0, 4 * FPS]


def test_motion_outside_the_tracked_regions_starts_a_search():
    frames = list_search_frames(60, lambda n: [(500, 180)] * (n >= 50), lambda n: [PERSON])
    assert len(frames) == 2 and 50 <= frames[1] <= 53


def test_lost_person_starts_a_search_at_once():
    assert list_search_frames(31, lambda n: [], lambda n: [PERSON] * (n < 30)) == [0, 30]


def test_searches_back_off_under_constant_motion():
    frames = list_search_frames(250, lambda n: [(400 + 7 * n % 211, 180)], lambda n: [PERSON])
    assert 8 <= len(frames) <= 20


def test_finer_levels_search_the_views_that_may_have_missed_somebody():
    scheduler, images = SearchScheduler(), [np.zeros((360, 640, 3), np.uint8)] * 2
    regions = [[], [PERSON]]

    def select_views():
        return [scheduler.select_views(level, images, regions) for level in SearchLevel]

    assert scheduler.start_frame(images, 0, regions)
    assert select_views() == [[0, 1], [0, 1], [0], [0]]
    scheduler.request_search()
    assert scheduler.start_frame(images, 0.1, regions)
    assert select_views() == [[0, 1], [0], [0], []]
