"""The formats of ``--export``. A format's module is imported only when it is requested."""

# Each function maps an ExportRequest to {file name: function that writes the open file}.
EXPORT_FORMATS = {
    "trc": "mvps.export.trc:plan_trc",
    "c3d": "mvps.export.c3d:plan_c3d",
    "csv": "mvps.export.table:plan_csv",
    "keypoints": "mvps.export.keypoints:plan_keypoints",
    "video": "mvps.export.video:plan_video",
    "angles": "mvps.export.angles:plan_angles",
    "mot": "mvps.export.mot:plan_mot",
    "bvh": "mvps.export.bvh:plan_bvh",
}
