"""Perceptual colour differences, under typical vision and simulated dichromacy."""

import numpy as np

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION_MATRICES = {
    "typical": np.eye(3),
    "protan": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deutan": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritan": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}
_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def convert_to_lab(colors, vision="typical"):
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in colors]) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = np.clip(linear @ np.transpose(VISION_MATRICES[vision]), 0, 1) @ _XYZ.T / _XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=1)


def compute_color_distances(colors, vision):
    """Return the CIE76 differences between all pairs; about 2.3 is just noticeable."""
    points = convert_to_lab(colors, vision)
    return np.linalg.norm(points[:, None] - points, axis=2) + np.diag(np.full(len(points), np.inf))
