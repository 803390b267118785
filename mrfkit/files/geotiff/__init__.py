"""GeoTIFF, and the side files of other pictures, through rasterio."""

from mrfkit.files.geotiff.reading import annotated, read
from mrfkit.files.geotiff.writing import check, write

__all__ = ["annotated", "check", "read", "write"]
