"""HoloViews figures in one style. Show them with `report.figure`."""

from illposed.plots.charts import bars, heatmap, lines, radar, scatter, slopes
from illposed.plots.pictures import image, images, slider

__all__ = ["bars", "heatmap", "image", "images", "lines", "radar", "scatter", "slider", "slopes"]
