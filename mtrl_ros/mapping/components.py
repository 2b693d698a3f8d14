"""Connected components of a grid's cells."""

from scipy import ndimage

from mtrl_ros.common.arrays import Ints, Mask
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY


def label_components(cells: Mask) -> tuple[Ints, int]:
    """Label the 8-connected components of the mask `cells` from 1. Return labels and count."""
    labels, count = ndimage.label(cells, EIGHT_CONNECTIVITY)
    return labels, count
