# Open data, every method, and budgets long enough to rank the networks.
version: 1
network_steps: 4000
pairs: 4000
steps: 1200
repeats: 3
rate_factors: [0.3, 1, 2]
fewer_pairs: [50, 250, 1000]
fewer_steps: 300
chapters:
  baselines:
    scenes: [sites, pairs]
    methods: &all [
      HySURE, MF, BT-H, HSpeNet, R-PNN, rho-PNN, EXP, GSA, BDSD-PC, PRACS, AWLP, MTF-GLP-FS,
      MTF-GLP-HPM, MTF-GLP-HPM-R, SR-D, TV, HyperPNN, Hyper-DSNet, DHP-DARN, DIP-HyperKite, PCA-Z-PNN
    ]
  rank-collapse:
    methods: *all
    scenes: [sites, pairs]
  metrics:
    scenes: [sites, pairs]
  scene-selection:
    scenes: [sites, pairs]
  diagnostics:  # the networks' fusions are those of `baselines`, from the cache
    scenes: [sites, pairs]
  better-fusion:
    scenes: [sites, pairs]
  stress-tests:  # a network trains anew under stress, so only the paper's three take part
    scenes: [sites]
    methods: [
      HySURE, MF, BT-H, HSpeNet, R-PNN, rho-PNN, EXP, GSA, BDSD-PC, PRACS, AWLP, MTF-GLP-FS,
      MTF-GLP-HPM, MTF-GLP-HPM-R, SR-D, TV, Consistent
    ]
    strengths: [0.5, 1]
    network_steps: 600
  modern-methods:
    scenes: [sites]
    tile: 600
    levels: 10
    network_steps: 1000
  downstream:
    scenes: [sites]
  trust-model:
    pairs: 2000
  trust-photos:
    steps: 6000
    equal_steps: true
    rate_factors: [1]
    pairs: 2000
    keep: [1.0, 0.25]
    methods: &networks [OMP, FISTA, Dictionary, U-Net, TransUNet, Restormer, TRUST-literal]
  trust-mri:
    steps: 6000
    equal_steps: true
    rate_factors: [1]
    pairs: 2000
    methods: *networks
    with_many: [TRUST-literal]
    size: 128
    batch_size: 2
  trust-optics:
    steps: 6000
    equal_steps: true
    rate_factors: [1]
    pairs: 2000
    methods: *networks
  trust-measured:
    methods: [U-Net, TransUNet, TRUST-literal, TRUST-linear]
    diffusers: true
    changes: [no attention, no pooling]
    block_steps: 120
    steps: 400
    batch_size: 16
  trust-ablations:
    changes: &changes [l2, l2+l1, two skips, one skip, no skips, no gate, no attention]
    steps: 600
    offset_methods: [U-Net, Patch-MLP, TRUST-literal, TRUST-linear]
    pretrained: google/vit-base-patch16-224
    pretrained_steps: 150
  trust-full-size:
    photo_steps: 400
    optics_steps: 60
  better-recovery:
    task_names: [photos, mri, optics]
    measured_light: true
    long_steps: 6000
    camera_side: 128
    repeats: 2
  hallucination:
    small_steps: 3000
    steps: 1500

# On one CPU core, in the book's order and before `make models`. The others are brief, or reuse these results.
core_hours:
  baselines: 2.8
  stress-tests: 0.2
  better-fusion: 0.1
  modern-methods: 0.9
  trust-photos: 5
  trust-mri: 2.5
  trust-optics: 2.5
  trust-measured: 0.4
  trust-ablations: 0.8
  trust-full-size: 1.9
  better-recovery: 1.1
