"""Batched image operations on the training device. Images are (N, 3, H, W), BGR, 0 to 255."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from deep.distillation.dataset import CANVAS_EXTENT, Canvases

_MASK_SIZE = 64  # cells across a canvas


class Augmenter:
    """Random values and images on the device of ``backgrounds``. No method waits for a GPU."""

    def __init__(self, backgrounds: Tensor) -> None:
        self._backgrounds, self.device = backgrounds, backgrounds.device

    def draw_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def draw_normal(self, sigma: float, *shape: int) -> Tensor:
        return sigma * torch.randn(shape, device=self.device)

    def draw_mask(self, probability: float, *shape: int) -> Tensor:
        return torch.rand(shape, device=self.device) < probability

    def draw_rotations(self, count: int, uniform_fraction: float) -> tuple[Tensor, Tensor]:
        """Matrices (N, 2, 2), most of them nearly upright, and the mask of those that mirror."""
        angle = torch.where(
            self.draw_mask(uniform_fraction, count),
            self.draw_uniform(-torch.pi, torch.pi, count),
            self.draw_normal(0.22, count),
        )
        is_mirrored = self.draw_mask(0.5, count)
        sign, cosine, sine = 1 - 2.0 * is_mirrored, angle.cos(), angle.sin()
        matrices = torch.stack([sign * cosine, -sine, sign * sine, cosine], -1)
        return matrices.view(count, 2, 2), is_mirrored

    def make_grid(self, size: int) -> Tensor:
        """Pixel centres (size, size, 2), from -0.5 to 0.5."""
        axis = (torch.arange(size, device=self.device) + 0.5) / size - 0.5
        return torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)

    def draw_backgrounds(self, count: int, size: int) -> Tensor:
        zoom = self.draw_uniform(0.3, 1.1, count, 1, 1, 1)
        grid = transform_points(self.make_grid(size)[None], self.draw_rotations(count, 0.2)[0])
        grid = 2 * zoom * grid + (1 - zoom) * self.draw_uniform(-1, 1, count, 1, 1, 2)
        indices = torch.randint(len(self._backgrounds), (count,), device=self.device)
        images = sample_images(convert_canvases(self._backgrounds[indices]), grid, "reflection")
        return images * self.draw_uniform(0.75, 1.2, count, 3, 1, 1)

    def draw_cutout_masks(self, canvases: Canvases, min_radius: float, max_radius: float) -> Tensor:
        """Opacity (N, 1, M, M) over each canvas: its image within a radius of the centred person.

        Radii are in crop widths. The outline is irregular, so that it does not give away the pose.
        """
        count, points = len(canvases.points), canvases.points[:, 0]
        grid = CANVAS_EXTENT * self.make_grid(_MASK_SIZE)
        # The joints, and the midpoints of the limbs, whose ends are neighbours in BODY14.
        points = torch.cat([points, (points[:, :11] + points[:, 1:12]) / 2], 1).nan_to_num(9.0)
        distance = torch.cdist(grid.view(1, -1, 2), points).amin(-1).view(-1, *grid.shape[:2])
        noise = functional.interpolate(
            self.draw_uniform(0, 1, count, 1, 8, 8), _MASK_SIZE, mode="bilinear"
        )
        spread = (max_radius - min_radius) * self.draw_uniform(0, 1, count, 1, 1).square()
        depth = min_radius + 2 * spread * noise[:, 0] - distance
        depth = depth.minimum(compute_depth(grid[None], canvases.bounds))
        return (0.5 + depth / self.draw_uniform(0.01, 0.05, count, 1, 1)).clamp(0, 1)[:, None]

    def augment_colours(self, images: Tensor) -> Tensor:
        """Colour, exposure and noise; and low resolution, motion blur or sharpening for some."""
        count, size = len(images), images.shape[-1]
        saturation = self.draw_uniform(0.5, 1.4, count, 1, 1) * self.draw_mask(0.94, count, 1, 1)
        mix = saturation * torch.eye(3, device=self.device) + (1 - saturation) / 3
        mix = mix * (1 + self.draw_normal(0.07, count, 3, 1))
        mix = mix + self.draw_normal(0.05, count, 3, 3) * saturation
        images = (mix / 255 @ images.flatten(2)).view(images.shape).clamp_(1e-3, 1)
        images = images.pow_(self.draw_normal(0.25, count, 1, 1, 1).exp())
        images *= 255 * self.draw_uniform(0.45, 1.25, count, 1, 1, 1)
        if step := count // 12:
            coarse, blurred, sharpened = images[-step:], images[-2 * step : -step], images[:step]
            coarse_size = int(size * (0.3 + 0.3 * float(torch.rand(()))))
            coarse[:] = resize_images(resize_images(coarse, coarse_size), size)
            radii = [int(radius) for radius in torch.randint(4, (2,))]
            blurred[:] = _apply_box_filter(blurred, radii)
            sharpened += sharpened - _apply_box_filter(sharpened, [1, 1])
        noise_sigma = self.draw_uniform(0, 2.6, count, 1, 1, 1).square()
        return images.addcmul_(torch.randn_like(images), noise_sigma).clamp_(0, 255)


def _apply_box_filter(images: Tensor, radii: list[int]) -> Tensor:
    sides = [2 * radius + 1 for radius in radii]
    return functional.avg_pool2d(images, sides, 1, radii, count_include_pad=False)


def convert_canvases(canvases: Tensor) -> Tensor:
    """(N, H, W, 3) uint8 as images."""
    return canvases.permute(0, 3, 1, 2).float()


def sample_images(images: Tensor, grid: Tensor, padding: str = "border") -> Tensor:
    return functional.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def resize_images(images: Tensor, size: int) -> Tensor:
    # The antialiasing kernel is slow, and changes little at a ratio near 1.
    antialias = size < 0.75 * images.shape[-1]
    return functional.interpolate(images, size, mode="bilinear", antialias=antialias)


def transform_points(points: Tensor, matrices: Tensor) -> Tensor:
    """Points (N, A, B, 2) under matrices (N, 2, 2); faster than a matrix product this narrow."""
    columns = matrices[:, None, None]
    return points[..., :1] * columns[..., 0] + points[..., 1:] * columns[..., 1]


def compute_depth(grid: Tensor, bounds: Tensor) -> Tensor:
    """How far points (N, A, B, 2) lie inside rectangles (N, 2, 2); negative outside."""
    depth = torch.minimum(grid - bounds[:, None, None, 0], bounds[:, None, None, 1] - grid)
    return torch.minimum(depth[..., 0], depth[..., 1])
