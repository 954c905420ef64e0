"""The keys of run.json that the summary, the report and exports read."""

from typing import Any, NotRequired, TypedDict

FORMAT_VERSION = 1


class PersonSummary(TypedDict):
    person: int
    frames: int
    first: int
    last: int
    confidence: float


class CameraError(TypedDict):
    """Reprojection error over the frames in which the camera saw somebody."""

    median_px: float | None
    p95_px: float | None
    frames_share: float


class Diagnostics(TypedDict):
    frames: int
    frames_with_people: int
    identities: int
    reprojection: dict[str, CameraError] | None


class CameraRecord(TypedDict):
    name: str
    matrix: list[list[float]]
    distortion: list[float]
    rotation: list[list[float]]
    translation: list[float]
    size: list[int] | None
    fisheye: bool
    footage: NotRequired[str | None]  # version 0.1.0: the camera whose footage was used
    offset: NotRequired[int]  # version 0.1.0: in frames


class FaultRecord(TypedDict):
    kind: str
    cameras: list[str]
    message: str
    repaired: NotRequired[bool]


class Reason(TypedDict):
    """``frames`` are half-open ranges of frame numbers."""

    message: str
    verdict: str
    person: int | None
    joints: list[str]
    frames: list[list[int]]


class WorstWindow(TypedDict):
    start: int
    stop: int
    person: int | None
    joints: list[str]
    message: str


class QualityRecord(TypedDict, total=False):
    reasons: list[Reason]
    worst_windows: list[WorstWindow]
    untested: list[str]


class ImageRecord(TypedDict):
    """A grid of ``rows`` by ``columns`` square tiles, one for each camera."""

    file: str
    title: str
    reason: str
    frame: int
    person: int | None
    joints: list[str]
    rows: int
    columns: int


class PcpScores(TypedDict):
    protocol: str
    mean: float
    pooled: float
    limbs: int
    by_actor: dict[str, float]
    by_limb: dict[str, float]


class Scores(TypedDict):
    frames: int
    pcp: PcpScores
    joints: dict[str, float | None]
    people: dict[str, int]
    people_by_actor: NotRequired[dict[str, list[int]]]
    pcp_by_camera: NotRequired[dict[str, PcpScores]]


class RunRecord(TypedDict):
    """Keys that are not required are absent from some results of version 0.1.0."""

    program: str
    version: str
    format_version: int
    name: str
    source: str
    source_id: NotRequired[str]
    location_id: NotRequired[str]
    inputs: str
    in_take: bool
    loaded_with: dict[str, Any]
    settings: dict[str, Any]
    timings: dict[str, float]
    frame_range: NotRequired[list[int]]
    verdict: NotRequired[str]
    quality: NotRequired[QualityRecord]
    scores: Scores | None
    people: list[PersonSummary]
    diagnostics: Diagnostics
    metres_per_unit: NotRequired[float]
    faults: NotRequired[list[FaultRecord]]
    left_out: NotRequired[list[str]]
    adaptation: NotRequired[dict[str, Any]]
    rig_correction: NotRequired[dict[str, Any]]
    self_calibration: NotRequired[dict[str, Any]]
    up: list[float]
    rig: list[CameraRecord]
    notes: list[str]
    warnings: NotRequired[list[str]]
    images: NotRequired[list[ImageRecord]]
    files: dict[str, str]
    earlier_files: dict[str, str]
