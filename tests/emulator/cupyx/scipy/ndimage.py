from cupy import on_arrays
from scipy import ndimage

gaussian_filter = on_arrays(ndimage.gaussian_filter)
