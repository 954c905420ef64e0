import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

torch = pytest.importorskip("torch")

from networks import CROPPER, PEOPLE, RESNET, SIZE, make_tiny_network
from transformers import ResNetConfig, ResNetModel

from deep import heatmaps, kinematics
from deep.evaluation import make_truncated_crops
from deep.network import ModelMetadata, MRPNet
from deep.prediction import Predictor
from deep.resnet import ResNet
from deep.samples import crop_example
from deep.skeleton import BODY17, PELVIS
from deep.variants import VARIANTS


def draw_normal(*shape):
    return torch.from_numpy(np.random.default_rng(0).normal(size=shape))


def test_forward_kinematics_matches_recursion():
    vectors = draw_normal(5, 17, 3)
    expected = np.zeros((5, 17, 3))
    for joint in BODY17.order[1:]:
        direction = vectors[:, joint] / vectors[:, joint].norm(dim=-1, keepdim=True)
        bone = BODY17.lengths[joint] * direction.numpy()
        expected[:, joint] = expected[:, BODY17.parents[joint]] + bone
    np.testing.assert_allclose(kinematics.forward_kinematics(vectors), expected, atol=1e-7)


def test_camera_rotation_matches_scipy():
    angles = 2 * draw_normal(20, 3)
    actual = kinematics.build_rotations(3 * torch.stack([angles.cos(), angles.sin()], dim=-1))
    np.testing.assert_allclose(actual, Rotation.from_euler("yxz", angles).as_matrix(), atol=1e-12)


def test_mirroring_is_an_involution_and_commutes_with_projection():
    pose, scale, shift = draw_normal(4, 17, 3), draw_normal(4).exp(), draw_normal(4, 2)
    points = kinematics.project(pose, scale, shift)
    assert torch.equal(kinematics.mirror_pose(kinematics.mirror_pose(pose)), pose)
    np.testing.assert_allclose(kinematics.mirror_points(kinematics.mirror_points(points)), points)
    shift[:, 0] = 1 - shift[:, 0]
    mirrored = kinematics.project(kinematics.mirror_pose(pose), scale, shift)
    np.testing.assert_allclose(mirrored, kinematics.mirror_points(points), atol=1e-12)
    left, right = (BODY17.joints.index(f"{side}_wrist") for side in ("left", "right"))
    assert mirrored[0, left, 1] == points[0, right, 1]


def test_soft_argmax_recovers_the_centre_and_entropy_matches_scipy():
    points = 0.5 + 0.1 * draw_normal(3, 17, 2)
    np.testing.assert_allclose(
        heatmaps.soft_argmax(heatmaps.make_gaussians(points, 56)), points, 1e-5
    )
    maps = heatmaps.normalise_logits(3 * draw_normal(2, 17, 8, 8))
    expected = stats.entropy(maps.exp().flatten(2), base=64, axis=-1)
    np.testing.assert_allclose(heatmaps.compute_entropy(maps), expected)


def test_mirrored_prediction_is_mirrored_back_exactly():
    predictor, crops = (
        Predictor(make_tiny_network()),
        np.array([crop_example(PEOPLE[0], SIZE).image]),
    )
    mirrored, raw = predictor(crops, mirrored=True), predictor(crops[:, :, ::-1])
    np.testing.assert_array_equal(mirrored.heatmaps, raw.heatmaps[:, BODY17.twins, :, ::-1])
    np.testing.assert_array_equal(mirrored.fused, raw.fused[:, BODY17.twins] * (-1, 1, 1))
    recomputed = heatmaps.soft_argmax(torch.from_numpy(mirrored.heatmaps))
    np.testing.assert_allclose(mirrored.points, recomputed, atol=1e-6)


def test_predictor_matches_the_unfused_network():
    network, crops = (
        make_tiny_network(),
        np.array([crop_example(PEOPLE[i], SIZE).image for i in range(3)]),
    )
    network.train()(torch.from_numpy(crops))  # updates the running statistics
    expected, actual = network.eval()(torch.from_numpy(crops)), Predictor(network)(crops)
    np.testing.assert_allclose(actual.heatmaps, expected.heatmaps.detach(), atol=1e-4)
    np.testing.assert_allclose(actual.pose, expected.pose.detach(), atol=1e-4)


def test_paper_variant_has_the_published_shapes():
    resnet = RESNET | {"hidden_sizes": [256, 512, 1024], "layer_type": "bottleneck"}
    with torch.device("meta"):
        network = MRPNet(ModelMetadata(VARIANTS["paper"], resnet))
        output = network(torch.zeros(2, 224, 224, 3, dtype=torch.uint8))
    assert output.heatmaps.shape == (2, 17, 56, 56) and output.pose.shape == (2, 17, 3)
    assert network.fusion.layers[0].in_features == 102


def test_augmentation_moves_the_image_the_points_and_the_pose_together():
    person, wrist = PEOPLE[0], BODY17.joints.index("left_wrist")
    image = np.zeros_like(person.image)
    x, y = np.rint(person.points[wrist]).astype(int)
    image[y - 2 : y + 3, x - 2 : x + 3] = 255
    cropper, sides = CROPPER._replace(backgrounds=[], occludes=False), set()
    for crop in cropper.draw([person._replace(image=image)], 20, np.random.default_rng(0)):
        rows, columns = np.nonzero(crop.image.sum(axis=2) > crop.image.sum(axis=2).max() / 2)
        distances = np.linalg.norm(crop.points - (columns.mean(), rows.mean()), axis=1)
        side = min((wrist, BODY17.twins[wrist]), key=distances.__getitem__)
        assert distances[side] < 1
        sides.add(side)
        planar = (crop.points - crop.points[PELVIS]) / crop.pixels_per_metre
        assert np.abs(planar - crop.pose[:, :2]).mean() < 0.03  # perspective
        # A mirror image with its sides renamed is as right-handed as the person.
        corners = [BODY17.joints.index(j) for j in ("left_hip", "thorax", "head_top")]
        assert np.linalg.det(crop.pose[corners]) == pytest.approx(
            np.linalg.det(person.pose[corners])
        )
    assert len(sides) == 2


def test_truncated_joints_are_absent_and_have_zero_weight():
    upper, lower = make_truncated_crops([PEOPLE[1]] * 2, SIZE)
    head, ankle = BODY17.joints.index("head_top"), BODY17.joints.index("left_ankle")
    assert upper.absent[ankle] and not upper.absent[head]
    assert lower.absent[head] and not lower.absent[ankle]
    crops = CROPPER.draw(PEOPLE, 60, np.random.default_rng(0))
    assert 5 < sum(crop.absent.any() for crop in crops) < 35
    assert not any((crop.weight * crop.absent).any() for crop in crops)


@pytest.mark.parametrize(
    ("kind", "stride_first"), [("basic", False), ("bottleneck", False), ("bottleneck", True)]
)
def test_backbone_matches_the_transformers_resnet(kind, stride_first):
    sizes = RESNET | {
        "depths": [1, 2, 2],
        "layer_type": kind,
        "downsample_in_bottleneck": stride_first,
    }
    reference, actual = ResNetModel(ResNetConfig(**sizes)), ResNet(**sizes)
    assert list(actual.state_dict()) == list(
        reference.state_dict()
    )  # a checkpoint depends on the order
    actual.load_state_dict(reference.state_dict())
    images = draw_normal(2, 3, 40, 48).float()
    expected = reference(images, output_hidden_states=True).hidden_states[1:]
    torch.testing.assert_close(actual(images), list(expected))
