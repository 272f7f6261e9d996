# A second way in:  conda env create -f environment.yml && conda activate illposed
#                   pip install --no-deps --editable .
name: illposed
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pytorch-cpu>=2.9  # pytorch-gpu for CUDA
  - accelerate
  - affine>=3
  - beautifulsoup4
  - bokeh
  - dask
  - diffusers
  - filelock
  - h5netcdf
  - h5py
  - holoviews
  - ipykernel
  - jupyterlab
  - jupytext
  - lazy_loader
  - libgdal-hdf5
  - markdown-it-py
  - matplotlib-base
  - mdit-py-plugins
  - nbconvert
  - nibabel
  - papermill
  - pillow
  - pip
  - psutil
  - rasterio
  - requests
  - rioxarray
  - safetensors
  - scikit-learn
  - scipy
  - tifffile
  - tqdm
  - transformers>=5
  - typer
  - xarray
  - pip:
      - griffe2md
      - griffelib
      - math-core  # conda-forge has no build of it
