"""Encoding of training examples, dictionary selection and ridge regression."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor
from tqdm import tqdm

from monodepth_ros.datasets.frame import Frame
from monodepth_ros.depth_proc.ranking import compute_region_means
from monodepth_ros.image_proc.resize import compute_patch_grid
from monodepth_ros.training.config import ExemplarRecipe
from monodepth_ros.training.exemplar.network import (
    DEPTH_GRID,
    EXEMPLAR_TOKEN_COUNT,
    Dictionaries,
    compute_log_zoom,
)
from monodepth_ros.training.neural.augmentation import (
    AugmentationConfig,
    AugmentedSample,
    augment_sample,
)
from monodepth_ros.utils.arrays import FloatArray

DESCRIPTOR_SIZE = 768
MEAN_SQUARED_DESCRIPTOR_NORM = 0.25
"""Sets the bandwidth of the Gaussian kernel."""

DIAGONAL_JITTER = 1e-3
"""Keeps the normal equations solvable when two exemplars are nearly equal."""

AUGMENTATION = AugmentationConfig(max_zoom=1.6, max_roll_degrees=15)
MIN_BATCH_SIZE = 32

ExampleBatch = tuple[Tensor, Tensor]
"""Encoded images as (images, cells, channels), and their flat log depth minus log zoom."""

EncodeFunction = Callable[[Tensor], Tensor]


def select_dictionaries(examples: ExampleBatch, recipe: ExemplarRecipe) -> Dictionaries:
    """Image exemplars are a random subset of `examples`; depth exemplars are k-means centroids."""
    cells, depths = examples
    image_count, cell_count, _ = cells.shape
    tokens = cells.flatten(0, 1)
    variances, axes = torch.linalg.eigh(tokens.T.cov().double())
    component_count = DESCRIPTOR_SIZE // cell_count
    total_variance = variances[-component_count:].sum() * cell_count
    bandwidth = (total_variance / MEAN_SQUARED_DESCRIPTOR_NORM).sqrt().clamp(min=1e-6)
    projection = (axes[:, -component_count:] / bandwidth).float().contiguous()
    indices = torch.randperm(image_count, generator=torch.Generator().manual_seed(recipe.seed))
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'One of the clusters is empty')
        initial_centroids = depths[indices[: recipe.depth_exemplars]].numpy()
        centroids, _ = kmeans2(depths.numpy(), initial_centroids, minit='matrix')
    image_exemplars = cells[indices[: recipe.image_exemplars]]
    return Dictionaries(projection, tokens.mean(0), image_exemplars, torch.from_numpy(centroids))


def solve_ridge_regression(
    dictionaries: Dictionaries, batches: Iterable[ExampleBatch], ridge: float
) -> None:
    """Fit the linear map of `dictionaries` in place. Only the normal equations stay in memory."""
    size = len(dictionaries.images)
    depths = dictionaries.depths.double()
    gram = torch.zeros(size + 1, size + 1, dtype=torch.float64)
    moments = torch.zeros(size + 1, len(depths), dtype=torch.float64)
    depth_gram = depths @ depths.T + DIAGONAL_JITTER * torch.eye(len(depths))
    pseudo_inverse = depths.T @ depth_gram.inverse()
    for cells, targets in batches:
        similarity = dictionaries.compute_similarity(dictionaries.compute_descriptors(cells))
        design = torch.cat([similarity.double(), torch.ones(len(cells), 1)], dim=1)
        gram.addmm_(design.T, design)
        moments.addmm_(design.T, targets.double() @ pseudo_inverse)
    # The kernel norm regularizes the mapping, but not the offset.
    kernel = dictionaries.compute_similarity(dictionaries.images.float()).double()
    gram[:size, :size] += ridge * (kernel + DIAGONAL_JITTER * torch.eye(size))
    solution = torch.linalg.solve(gram, moments).float()
    dictionaries.mapping = solution[:size].contiguous()
    dictionaries.offset = solution[size].clone()


def generate_examples(
    frames: Sequence[Frame], view_count: int, encode: EncodeFunction, rng: np.random.Generator
) -> Iterator[ExampleBatch]:
    """Yield `view_count` views per frame, batched by shape. Views without depth are skipped."""
    samples_by_grid: dict[tuple[int, int], list[AugmentedSample]] = {}
    for frame in tqdm(frames, unit='frame'):
        sample = frame.load()
        height, width = sample.image.shape[:2]
        grid = compute_patch_grid(width / height, EXEMPLAR_TOKEN_COUNT)
        views = augment_sample(sample, grid, AUGMENTATION, rng, view_count)
        samples = samples_by_grid.setdefault(grid, [])
        samples.extend(view for view in views if np.isfinite(view.target).any())
        if len(samples) >= MIN_BATCH_SIZE:
            yield _encode_batch(samples_by_grid.pop(grid), encode)
    yield from (_encode_batch(samples, encode) for samples in samples_by_grid.values() if samples)


def fill_depth_holes(log_depth: FloatArray) -> FloatArray:
    """Downsample to `DEPTH_GRID`, clamp sky to the largest measurement and inpaint the holes."""
    log_depth = np.minimum(log_depth, log_depth[np.isfinite(log_depth)].max())
    means = compute_region_means(log_depth, np.isfinite(log_depth), DEPTH_GRID[::-1])
    while (holes := np.isnan(means)).any():
        weighted_sums = cv2.blur(np.nan_to_num(means), (3, 3))
        valid_fractions = cv2.blur(1.0 - holes, (3, 3))
        boundary = holes & (valid_fractions > 0.05)
        means[boundary] = weighted_sums[boundary] / valid_fractions[boundary]
    return means


def _encode_batch(samples: list[AugmentedSample], encode: EncodeFunction) -> ExampleBatch:
    images = torch.from_numpy(np.stack([sample.image for sample in samples]))
    log_zooms = compute_log_zoom(images, torch.tensor([sample.focal_length for sample in samples]))
    targets = np.stack([fill_depth_holes(sample.target).ravel() for sample in samples])
    return encode(images), torch.from_numpy(targets) - log_zooms[:, None]
