# For tests: every cell runs, and the results mean nothing. No model is downloaded.
version: 1
max_bands: 8
tile: 144
network_steps: 4
resamples: 99
strengths: [1]
trials: 3
size: 32
pairs: 24
steps: 3
batch_size: 2
channels: 2
depth: 1
width: 16
repeats: 1
pretrained: ""
diffusion_model: ""
vit: ""
levels: 1
more_data: false
simulated: true
block_steps: 2
photo_steps: 2
encoder: ""
encoder_layers: 1
side: 32
fixed_pairs: 8
kspace_steps: 2
shares: [0.5]
camera_side: 16
camera_pairs: 16
chapters:
  baselines: &few
    methods: [HySURE, MF, BT-H, HSpeNet, R-PNN, rho-PNN, EXP, GSA, MTF-GLP-FS]
  rank-collapse: *few
  stress-tests: &fewer
    methods: [EXP, BT-H, MF, GSA, MTF-GLP-FS]
  better-fusion: *fewer
  downstream:
    methods: [EXP, GSA, MF]
    tile: 72
  modern-methods:
    tile: 60
  trust-photos:
    keep: [1.0, 0.25]
    methods: [OMP, FISTA, U-Net, TransUNet, Restormer, TRUST-literal, TRUST-linear]
  trust-mri:
    methods: [OMP, FISTA, U-Net, TRUST-linear]
  trust-measured:
    methods: [U-Net, TRUST-literal]
    changes: [no attention, no pooling]
    rate_factors: [0.5, 1]
  trust-ablations:
    changes: [no skips, no attention]
  trust-optics:
    methods: [OMP, FISTA, U-Net, TRUST-literal]
  better-recovery:
    task_names: [photos, optics]
    methods: [U-Net, TRUST-literal]
  hallucination:
    projections: [16]
    small_steps: 3
    digits: 100
  attention-bound:
    unknowns: 10
