# Figures printed in "TRUST: Transformer-Driven U-Net for Sparse Target Recovery" (anonymous, under
# review). None of them was measured by us. FPR is the tables' "FDR", in percent; ms is per image.
version: 1

# Section 4 and Appendix D. Only a run that reaches all of this can contradict a measurement.
experiments:
  imagenet:
    data: [imagenet]
    at_least: &sizes
      {pixels a side: 224, training pairs: 10000, epochs: 50, test images: 1000, test sources: 1000}
    exactly: &settings
      encoder layers: 12
      pretrained encoder: true
      learning rate: 0.0001
      encoder rate: 0.0001
      batch size: 128
      loss: l2+ssim
      skips: 3
      attention: true
      gate: true
      pooling: true
      fixed training set: true
  fastmri:
    data: [fastmri]
    at_least: {<<: *sizes, test images: 3000, test sources: 108}
    exactly: *settings
  optics:  # its measurements are not public
    data: []
    at_least: {<<: *sizes, test images: 5000, test sources: 1}
    exactly: *settings

table_photos_100:
  caption: Table 1, ImageNet with every measurement kept
  columns: &columns [PSNR, PSNR sd, SSIM, SSIM sd, MAE, MAE sd, MSE, MSE sd, FPR, ms]
  rows:
    TransUNet: [21.75, 2.89, 0.539, 0.142, 0.064, 0.025, 0.008, 0.006, 0.11, 9.7]
    U-Net: [27.19, 4.01, 0.922, 0.039, 0.039, 0.025, 0.003, 0.005, 0.02, 4.3]
    Restormer: [28.27, 4.33, 0.934, 0.028, 0.036, 0.025, 0.003, 0.004, 0.007, 52.3]
    TRUST: [28.27, 4.33, 0.934, 0.028, 0.036, 0.025, 0.003, 0.004, 0.002, 4.4]

table_photos_25:
  caption: Table 1, ImageNet with a quarter kept
  columns: *columns
  rows:
    TransUNet: [7.35, 1.93, 0.120, 0.055, 0.374, 0.097, 0.202, 0.088, 2.23, 9.5]
    U-Net: [8.34, 2.05, 0.174, 0.071, 0.327, 0.088, 0.163, 0.078, 6.30, 4.4]
    Restormer: [13.52, 2.14, 0.378, 0.134, 0.166, 0.043, 0.050, 0.025, 3.9, 50.6]
    TRUST: [16.59, 1.94, 0.347, 0.067, 0.166, 0.096, 0.042, 0.085, 1.3, 4.5]

table_mri:
  caption: Tables 1 and 6, fastMRI
  columns: *columns
  rows:
    OMP: [14.37, 4.34, 0.145, 0.0395, 0.138, 0.0923, 0.109, 0.543, 6.26, 12000]
    U-Net: [21.70, 2.74, 0.668, 0.0900, 0.0506, 0.0174, 0.0861, 0.0246, 4.26, 6.3]
    TransUNet: [21.07, 2.34, 0.6553, 0.0863, 0.0396, 0.0178, 0.0703, 0.0208, 5.93, 13.2]
    Restormer: [23.72, 3.15, 0.698, 0.0953, 0.0411, 0.0160, 0.0692, 0.0227, 2.97, 63.4]
    TRUST: [24.81, 3.13, 0.717, 0.0851, 0.0353, 0.0133, 0.0613, 0.0220, 2.78, 11.2]

table_optics:
  caption: Tables 1 and 5, the endoscope
  columns: *columns
  rows:
    OMP: [68.04, 2.03, 0.279, 0.035, 0.0435, 0.0062, 0.0111, 0.0032, 5.30, 15000]
    U-Net: [70.76, 2.00, 0.772, 0.053, 0.0398, 0.012, 0.00451, 0.0022, 1.14, 7.1]
    TransUNet: [69.84, 1.92, 0.636, 0.091, 0.0440, 0.012, 0.00911, 0.0040, 2.61, 15.2]
    Restormer: [70.48, 2.13, 0.715, 0.056, 0.0405, 0.013, 0.00823, 0.0041, 0.907, 68.4]
    TRUST: [71.992, 1.94, 0.814, 0.069, 0.0253, 0.0073, 0.00431, 0.0013, 0.901, 12.2]

table_ablations:
  caption: Tables 2 to 4, all on the endoscope
  columns: [PSNR, PSNR sd, SSIM, SSIM sd, MAE, MAE sd, MSE, MSE sd, FPR]
  rows:
    full: [71.992, 1.94, 0.814, 0.069, 0.0253, 0.0073, 0.00431, 0.0013, 0.901]
    l2: [49.69, 3.01, 0.101, 0.0148, 0.318, 0.073, 0.111, 0.25, 1.057]
    l2+l1: [67.083, 2.15, 0.243, 0.053, 0.0797, 0.092, 0.0101, 0.18, 1.055]
    two skips: [71.082, 1.91, 0.774, 0.065, 0.0280, 0.011, 0.00441, 0.0027, 1.223]
    one skip: [70.156, 2.18, 0.610, 0.1322, 0.0468, 0.023, 0.00681, 0.0046, 3.034]
    no skips: [70.990, 1.80, 0.746, 0.062, 0.0314, 0.011, 0.00540, 0.0021, 1.640]
    from scratch: [70.583, 1.81, 0.697, 0.072, 0.0341, 0.014, 0.00601, 0.0034, 2.093]

# Appendix D, in millions.
parameters: {TRUST: 9, TransUNet: 9, Restormer: 3, U-Net: 2}
