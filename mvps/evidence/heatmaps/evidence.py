"""2D poses from crops as the engine's evidence. Heat-map peaks are the candidates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mvps.core.camera import Camera
from mvps.evidence.heatmaps.estimator import PoseEstimator
from mvps.evidence.heatmaps.pose_detector import (
    TRACK_TIMEOUT,
    VISIBLE_CONFIDENCE,
    Detection,
    PoseDetector,
    is_inside,
)
from mvps.evidence.heatmaps.regions import Region, compute_angle
from mvps.evidence.heatmaps.scheduler import Images
from mvps.evidence.heatmaps.transfer import lift_detection
from mvps.evidence.keypoints.association import Groups
from mvps.evidence.keypoints.detections import Frame, KeypointEvidence
from mvps.evidence.protocol import Candidates, Expected
from mvps.geometry.points import normalise_vectors
from mvps.runtime.arrays import Array

_MIN_UPRIGHT_COSINE = math.cos(math.radians(55))  # of a body that is cropped as standing
_MIN_TRANSFER_SCORE, _MAX_TRANSFER_COUNT = 0.75, 4  # of unmatched detections in a frame
_MIN_PEAK_RATIO = 0.03  # confidence of a secondary peak over that of the joint's best one


class HeatmapEvidence:
    """Crops the tracked people at their projections, and treats the poses as keypoints with
    secondary peaks. ``cameras`` are in metres, and ``up`` is the world's vertical."""

    tells_sides = True
    has_detections = False

    def __init__(
        self,
        cameras: Sequence[Camera],
        up: Array,
        detector: PoseDetector,
        keypoint_evidence: KeypointEvidence,
    ) -> None:
        self.cameras, self.up, self.detector = cameras, up, detector
        self.keypoint_evidence = keypoint_evidence
        self.skeleton, self.body = keypoint_evidence.skeleton, keypoint_evidence.body
        self.factors = keypoint_evidence.factors

    def replace_estimator(self, estimator: PoseEstimator) -> HeatmapEvidence:
        """New evidence, without the state of earlier frames, for a model of the same skeleton."""
        detector = PoseDetector(estimator, self.detector.mapper)
        return HeatmapEvidence(self.cameras, self.up, detector, self.keypoint_evidence)

    def propose(self, observation: Images, seconds: float, expected: Expected) -> Candidates:
        poses = expected.joints[expected.unseen_seconds <= TRACK_TIMEOUT]
        # The tracker predicts a joint that has no position at its parent's.
        poses[(poses == poses[:, self.skeleton.parents]).all(axis=-1)] = np.nan
        predictions = list(self.project_regions(observation, poses).values())
        detections = self.detector.detect_poses(observation, seconds, predictions)
        self.has_detections = bool(detections)
        rays, groups = self.keypoint_evidence.associate(self.pack_frame(detections), expected)
        if transferred := self._transfer_unmatched(observation, seconds, detections, groups):
            detections = sorted(detections + transferred, key=lambda detection: detection.view)
            rays, groups = self.keypoint_evidence.associate(self.pack_frame(detections), expected)
        candidates = self.keypoint_evidence.build_candidates(rays, groups)
        _remove_unseen_joints(candidates, groups, detections)
        return self.add_secondary_peaks(candidates, groups, detections)

    def _transfer_unmatched(
        self, images: Images, timestamp: float, detections: list[Detection], groups: Groups
    ) -> list[Detection]:
        """In a frame that was searched, poses in other views of the people whom only one shows."""
        if self.detector.scheduler.search_time != timestamp:
            return []
        matched_rows = set(groups.member.ravel().tolist())
        matched = [d for row, d in enumerate(detections) if row in matched_rows]
        unmatched = [d for row, d in enumerate(detections) if row not in matched_rows]
        regions = []
        for detection in sorted(unmatched, key=lambda d: -d.score)[:_MAX_TRANSFER_COUNT]:
            if detection.score >= _MIN_TRANSFER_SCORE:
                pose = lift_detection(detection, unmatched, self.cameras, self.detector.fitter)
                projected = self.project_regions(images, pose[None]).values()
                regions += [(view, region) for view, region in projected if view != detection.view]
        return self.detector.estimate_new_poses(images, timestamp, regions, matched)

    def project_regions(
        self, images: Images, poses: Array
    ) -> dict[tuple[int, int], tuple[int, Region]]:
        """The view and region of each of ``poses`` (P, J, 3) in each image that shows it, keyed by
        the pose's index and the view."""
        regions, fitter = {}, self.detector.fitter
        for person, pose in enumerate(poses):
            if not (size := fitter.fit_scale(pose)):
                continue
            axis, centre = normalise_vectors(fitter.fit_axis(pose)), np.nanmean(pose, axis=0)
            # Gravity is steadier than the pose, whose errors would otherwise rotate the next crop.
            if fitter.find_torso(pose) is None and not axis @ self.up < _MIN_UPRIGHT_COSINE:
                axis = self.up
            points = np.vstack([pose, centre, centre + 0.1 * axis])
            for view, (camera, image) in enumerate(zip(self.cameras, images, strict=True)):
                projected = camera.project(points)
                pixels, angle = projected[:-2], compute_angle(projected[-1] - projected[-2])
                pixels[~is_inside(image, pixels)] = np.nan
                scale = size * camera.focal / math.dist(centre, camera.centre)
                if region := fitter.fit_region(pixels, scale, angle):
                    regions[person, view] = view, region
        return regions

    def pack_frame(self, detections: Sequence[Detection]) -> Frame:
        """The best peaks of detections that are sorted by view."""
        points = np.array([detection.peaks[:, 0] for detection in detections], np.float32)
        views = np.array([detection.view for detection in detections], np.int64)
        return Frame(points.reshape(-1, len(self.skeleton.joints), 3), views)

    def add_secondary_peaks(
        self, candidates: Candidates, groups: Groups, detections: Sequence[Detection]
    ) -> Candidates:
        """Append a slot for each peak after the best. Slot 0 must hold the best peak: the others
        take its links, and its score less their log probability ratio."""
        if not detections or detections[0].peaks.shape[1] == 1:
            return candidates
        peaks = np.array([detection.peaks for detection in detections])
        slot_count, extra_count = candidates.score.shape[-1], peaks.shape[2] - 1
        slots = np.array([*range(slot_count), *[0] * extra_count])
        extended = candidates._replace(
            link=np.ascontiguousarray(candidates.link[..., slots[:, None], slots]),
            **{
                name: getattr(candidates, name).take(slots, axis=3)
                for name in ("ray", "score", "sigma", "colour", "side")
            },
        )
        extra = slice(slot_count, None)
        extended.score[..., extra] = -np.inf
        for view, camera in enumerate(self.cameras):
            people = np.flatnonzero(groups.member[:, view] >= 0)
            view_peaks = peaks[groups.member[people, view]]
            is_kept = view_peaks[:, :, 1:, 2] > _MIN_PEAK_RATIO * view_peaks[:, :, :1, 2]
            row, joint, k = np.nonzero(is_kept)
            if len(row):
                best, secondary = view_peaks[row, joint, 0], view_peaks[row, joint, k + 1]
                index = people[row], joint, view, slot_count + k
                score = candidates.score[*index[:3], 0] + np.log(secondary[:, 2] / best[:, 2])
                extended.score[index] = np.where(score > 0, score, -np.inf)
                extended.ray[index] = np.nan_to_num(camera.rays(secondary[:, :2]))
        return extended


def _remove_unseen_joints(
    candidates: Candidates, groups: Groups, detections: Sequence[Detection]
) -> None:
    """Models guess hidden joints, and the guesses of two views can meet. A guess is kept only
    where another view sees the joint."""
    for person, rows in enumerate(groups.member.tolist()):
        confidence = np.array([detections[row].peaks[:, 0, 2] for row in rows if row >= 0])
        candidates.score[person, confidence.max(axis=0, initial=0) < VISIBLE_CONFIDENCE] = -np.inf


class KnownPeopleEvidence:
    """Proposes candidates for exactly the expected people, in their order, from crops at their
    projections. It has no detector, no association and no state, as an ensemble member needs."""

    tells_sides = True

    def __init__(self, evidence: HeatmapEvidence) -> None:
        self._evidence = evidence
        self.skeleton, self.body, self.factors = evidence.skeleton, evidence.body, evidence.factors

    def propose(self, observation: Images, seconds: float, expected: Expected) -> Candidates:
        evidence, count = self._evidence, len(expected.joints)
        regions = evidence.project_regions(observation, expected.joints)
        poses = evidence.detector.estimate_poses(observation, seconds, list(regions.values()))
        detected = {key: pose for key, pose in zip(regions, poses, strict=True) if pose is not None}
        member = np.full((count, len(observation)), -1)
        for row, key in enumerate(detected):
            member[key] = row
        detections = list(detected.values())
        rays, _ = evidence.keypoint_evidence.associate(evidence.pack_frame(detections), expected)
        # As new people, so that the expected poses do not decide the sides.
        groups = Groups(member, np.full(count, -1), expected.joints.copy(), np.ones(count))
        candidates = evidence.keypoint_evidence.build_candidates(rays, groups)
        candidates = evidence.add_secondary_peaks(candidates, groups, detections)
        return candidates._replace(track=np.arange(count))
