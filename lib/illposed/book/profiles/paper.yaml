# The papers' sizes and schedules, on your own copies of their data. It needs a GPU.
version: 1
jobs: 1
scenes: [prisma]
max_bands: 0
tile: 2400
published: true
urban: [
  prisma-kolkata, prisma-dhaka, prisma-bangkok, prisma-mexico-city, prisma-buenos-aires,
  prisma-rio-de-janeiro, prisma-lagos, prisma-shanghai, prisma-rome, prisma-karachi
]
size: 224
pairs: 10000
steps: 3907  # 50 epochs
pretrained_steps: 3907
batch_size: 128
optimiser: adamw
fresh: false
learning_rate: 1e-4
encoder_rate: 1e-4
channels: 16
depth: 12
pretrained: google/vit-base-patch16-224
always_pretrained: true
colour: true
repeats: 1
photo_steps: 3907
chapters:
  baselines:
    methods: &all [
      HySURE, MF, BT-H, HSpeNet, R-PNN, rho-PNN, EXP, GSA, BDSD-PC, PRACS, AWLP, MTF-GLP-FS,
      MTF-GLP-HPM, MTF-GLP-HPM-R, SR-D, TV, HyperPNN, Hyper-DSNet, DHP-DARN, DIP-HyperKite, PCA-Z-PNN
    ]
  rank-collapse:
    methods: *all
  modern-methods:
    flaws: [mismatch, shift, drift, clouds]
    levels: 10
    network_steps: 4000
  diagnostics:
    paper_colours: true
  trust-photos:
    data: imagenet
    keep: [1.0, 0.25]
    methods: &networks [OMP, FISTA, U-Net, TransUNet, Restormer, TRUST-literal, TRUST-linear]
    stretched: true
  trust-mri:
    data: fastmri
    methods: *networks
  trust-optics:
    methods: *networks
  trust-measured:
    methods: *networks
    diffusers: true
  better-recovery:  # the paper's networks, on our own three tasks
    size: 64
    pairs: 2000
    task_names: [photos, mri, optics]
    methods: [U-Net, TransUNet, Restormer, TRUST-literal]
    measured_light: true
  hallucination:
    methods: [U-Net, TransUNet, Restormer, TRUST-literal, TRUST-linear]
  trust-ablations:
    changes: [l2, l2+l1, two skips, one skip, no skips, no gate, no attention, no transformer]

# Orders of magnitude, from the time of one step on one CPU core. No GPU has been timed.
core_hours:
  inverse-problems: 0.1
  scene-selection: 0.1
  metrics: 0.1
  baselines: 3000
  diagnostics: 1
  rank-collapse: 0.1
  stress-tests: 20
  better-fusion: 5
  modern-methods: 15
  downstream: 1
  attention-bound: 0.1
  trust-model: 150
  trust-photos: 1000
  trust-mri: 450
  trust-optics: 450
  trust-measured: 300
  trust-ablations: 2600
  trust-full-size: 300
  better-recovery: 200
  hallucination: 1
