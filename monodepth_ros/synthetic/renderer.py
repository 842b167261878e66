"""Ray-traced rendering of radiance, depth and segment IDs."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from monodepth_ros.geometry.camera import Camera
from monodepth_ros.synthetic.lighting import Lighting
from monodepth_ros.synthetic.mesh import NO_HIT, SceneMesh
from monodepth_ros.synthetic.scene import SKY_SEGMENT
from monodepth_ros.synthetic.shapes import normalize_vectors
from monodepth_ros.synthetic.textures import TextureAtlas, get_texture_origin
from monodepth_ros.utils.arrays import FloatArray, IntArray

HALF_RESOLUTION = np.s_[::2, ::2]
"""Shadows, ambient occlusion and reflections are traced at these pixels only."""
_SPIRAL_ANGLES_RAD = np.arange(9) * 2.4
_SPIRAL_HEIGHTS = np.linspace(-0.89, 0.89, 9)
_OCCLUSION_DIRECTIONS = normalize_vectors(
    np.column_stack([np.cos(_SPIRAL_ANGLES_RAD), np.sin(_SPIRAL_ANGLES_RAD), 1.5 * _SPIRAL_HEIGHTS])
)


@dataclass(frozen=True)
class RenderBuffers:
    radiance: FloatArray
    depth: FloatArray
    """Z depth in meters at each pixel center; +Inf for sky."""

    segments: IntArray


def compute_pixel_rays(camera: Camera, pose: FloatArray) -> FloatArray:
    """Return world-frame rays with z = 1 in the optical frame, so `tfar` equals z depth."""
    x, y, _ = camera.unproject(np.arange(camera.width), np.arange(camera.height), 1)
    right, down, forward = pose[:3, :3].T
    row_rays = (x[:, None] * right + forward).astype(np.float32)
    return row_rays + (y[:, None] * down).astype(np.float32)[:, None]


@dataclass(frozen=True)
class Renderer:
    mesh: SceneMesh
    lighting: Lighting
    atlas: TextureAtlas

    def render(self, camera: Camera, pose: FloatArray) -> RenderBuffers:
        """`pose` is the transform from the optical frame to the world frame."""
        camera_position = pose[:3, 3].astype(np.float32)
        rays = compute_pixel_rays(camera, pose)
        hits = self.mesh.trace_rays(camera_position, rays)
        sky_mask = hits['primID'] == NO_HIT
        depth = np.where(sky_mask, np.float32(1), hits['tfar'])
        normals, u, v = self.mesh.interpolate_surface(hits)
        cos_incidence = _dot(normals, rays)
        normals *= np.copysign(np.float32(1), -cos_incidence)[..., None]
        cos_incidence = np.abs(cos_incidence) / np.sqrt(_dot(rays, rays))
        red, green, blue, *origin, tile_size_m, gloss, emission = self.mesh.get_materials(
            hits['primID']
        )
        footprint = depth / (camera.focal_length * tile_size_m * (cos_incidence + 0.02) ** 0.6)
        albedo = cv2.merge([red, green, blue]) * self.atlas.sample(tuple(origin), u, v, footprint)

        # The offset along the normal prevents self-intersection of secondary rays.
        points = (
            camera_position + depth[..., None] * rays + normals * (0.002 + 2e-4 * depth)[..., None]
        )
        radiance = albedo * self._compute_irradiance(points, normals, emission)
        fresnel = np.minimum(gloss * (0.05 + 0.5 * (1 - cos_incidence) ** 4), 0.6) * ~sky_mask
        reflections = self._compute_reflections(
            points[HALF_RESOLUTION],
            normals[HALF_RESOLUTION],
            rays[HALF_RESOLUTION],
            fresnel[HALF_RESOLUTION],
        )
        radiance += _upsample(reflections, depth) * fresnel[..., None]
        if self.lighting.is_outdoor:
            haze = 1 - np.exp(-depth / self.lighting.visibility_m)
            radiance += haze[..., None] * (0.5 * self.lighting.cloud_color - radiance)
            sky_radiance = _upsample(self.lighting.render_sky(rays[::4, ::4], self.atlas), depth)
            cv2.copyTo(sky_radiance, sky_mask.view(np.uint8), radiance)
        segments = np.where(
            sky_mask, np.uint16(SKY_SEGMENT), self.mesh.get_segments(hits['primID'])
        )
        return RenderBuffers(radiance, np.where(sky_mask, np.float32('inf'), depth), segments)

    def _compute_irradiance(
        self, points: FloatArray, normals: FloatArray, emission: FloatArray
    ) -> FloatArray:
        lighting = self.lighting
        to_light = lighting.position - points
        squared_distance = _dot(to_light, to_light)
        direct = np.maximum(_dot(normals, to_light), 0) / np.sqrt(squared_distance)
        direct *= 2 / (1 + squared_distance / lighting.falloff_distance_m**2)
        light_visibility = 1 - self.mesh.is_occluded(
            points[HALF_RESOLUTION], to_light[HALF_RESOLUTION]
        ).astype(np.float32)
        direct *= _upsample(
            light_visibility if lighting.is_outdoor else cv2.blur(light_visibility, (3, 3)), direct
        )
        upward = 0.5 + 0.5 * normals[..., 2]
        fill = (
            lighting.upward_fill_fraction
            + (1 - lighting.upward_fill_fraction) * upward
            + 0.08 * normals[..., 0]
        )
        fill *= _upsample(
            self._compute_ambient_visibility(points[HALF_RESOLUTION], normals[HALF_RESOLUTION]),
            fill,
        )
        weights = np.column_stack([lighting.key_color, lighting.fill_color, np.ones(3)])
        stain_factor = _upsample(self._compute_stain_factor(points[HALF_RESOLUTION]), fill)
        return cv2.transform(
            cv2.merge([direct * stain_factor, fill * stain_factor, emission]), weights
        )

    def _compute_ambient_visibility(self, points: FloatArray, normals: FloatArray) -> FloatArray:
        """Ambient occlusion by interleaved sampling: nine directions per 3x3 block, blurred."""
        rows, columns = points.shape[:2]
        directions = np.tile(
            _OCCLUSION_DIRECTIONS.reshape(3, 3, 3), (rows // 3 + 1, columns // 3 + 1, 1)
        )
        offsets = (
            normals + directions[:rows, :columns].astype(np.float32)
        ) * self.lighting.occlusion_radius_m
        occlusion = self.mesh.is_occluded(points, offsets).astype(np.float32)
        return 1 - 0.8 * cv2.blur(cv2.blur(occlusion, (3, 3)), (3, 3))

    def _compute_stain_factor(self, points: FloatArray) -> FloatArray:
        """Return a low-frequency brightness factor that masks texture repetition."""
        x, y, z = np.moveaxis(points, -1, 0)
        origin = tuple(
            np.full_like(x, coordinate) for coordinate in get_texture_origin('clouds', 0)
        )
        stains = self.atlas.sample(origin, (x + 0.6 * z) / 23, (y + 0.7 * z) / 11, 0 * x)
        return 0.7 + 0.3 * stains[..., 0]

    def _compute_reflections(
        self, points: FloatArray, normals: FloatArray, rays: FloatArray, reflectance: FloatArray
    ) -> FloatArray:
        """Trace one specular bounce, shaded with untextured colors and the fill light."""
        glossy_mask = reflectance > 0.025
        reflections = np.full(points.shape, 0.3, np.float32)
        if glossy_mask.any():
            reflected_rays = rays - 2 * _dot(rays, normals)[..., None] * normals
            triangles = self.mesh.trace_rays(points[glossy_mask], reflected_rays[glossy_mask])[
                'primID'
            ]
            *color, _, _, _, _, emission = self.mesh.get_materials(triangles)
            hit_colors = np.column_stack(color) * (emission + 1)[:, None] * self.lighting.fill_color
            reflections[glossy_mask] = np.where(
                triangles[:, None] == NO_HIT, self.lighting.cloud_color, hit_colors
            )
        return cv2.blur(reflections, (2, 2))


def _dot(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.einsum('...i,...i', first, second)


def _upsample(coarse: FloatArray, reference: FloatArray) -> FloatArray:
    return cv2.resize(coarse, reference.shape[1::-1])
