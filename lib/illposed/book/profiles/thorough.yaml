# Open data, every method, and budgets long enough to rank the networks.
version: 1
network_steps: 4000
tile: 600
repeats: 3
chapters:
  baselines:
    scenes: [sites, pairs]
    methods: [
      HySURE, MF, BT-H, HSpeNet, R-PNN, rho-PNN, EXP, GSA, BDSD-PC, PRACS, AWLP, MTF-GLP-FS,
      MTF-GLP-HPM, MTF-GLP-HPM-R, SR-D, TV, HyperPNN, Hyper-DSNet, DHP-DARN, DIP-HyperKite, PCA-Z-PNN,
      Regression, Consistent, ViT-head
    ]
    reduced_only: [Diffusion]  # it takes a quarter of an hour on 600×600 pixels
  rank-collapse:
    methods: [
      HySURE, MF, BT-H, HSpeNet, R-PNN, rho-PNN, EXP, GSA, BDSD-PC, PRACS, AWLP, MTF-GLP-FS,
      MTF-GLP-HPM, MTF-GLP-HPM-R, SR-D, TV, HyperPNN, Hyper-DSNet, DHP-DARN, DIP-HyperKite, PCA-Z-PNN
    ]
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
    flaws: [mismatch, shift, drift, clouds]
    levels: 10
    network_steps: 1000
  downstream:
    scenes: [sites]
  trust-photos:
    keep: [1.0, 0.25]
    methods: [OMP, FISTA, Dictionary, U-Net, TransUNet, Restormer, TRUST-literal]
  trust-mri: &papers
    methods: [OMP, FISTA, U-Net, TransUNet, Restormer, TRUST-literal]
  trust-optics: *papers
  trust-ablations:
    pretrained: google/vit-base-patch16-224
  trust-measured:
    diffusers: true
  better-recovery:
    task_names: [photos, mri, optics]
    methods: [U-Net, TransUNet, Restormer, TRUST-literal]
    measured_light: true
    kspace_steps: 1500
    camera_side: 128
    camera_pairs: 400
  hallucination:
    projections: [16, 32]
    small_steps: 3000

# On one CPU core, after `make models`, in the book's order. The others are brief, or reuse these results.
core_hours:
  baselines: 2.6
  stress-tests: 0.1
  better-fusion: 0.1
  modern-methods: 0.4
  better-recovery: 0.2
