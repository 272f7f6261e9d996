# Figures printed in "Re-calibrating Progress: A Physics-Aware Benchmark to Expose the Evaluation
# Gap in Scientific Machine Learning" (anonymous, under review). None of them was measured by us.
version: 1

# Sections 4.1 and 5, and Table 3. Only a run that reaches all of this can contradict a measurement.
experiments:
  benchmark:
    data: [prisma]
    at_least: {bands: 159, PAN pixels a side: 2400, methods: 21, published schedules: true}
    exactly: {weights from the toolbox: true}  # its networks start pretrained, and ours do not

table_2:
  caption: Four methods on the PRISMA toolbox's scenes (Ciotola et al. 2024), RR and FR
  columns: [ERGAS, SAM, Q2n, D_lambda, D_s, QNR]
  rows:
    PRACS: [2.4461, 3.7174, 0.7723, 0.0102, 0.0151, 0.9749]
    AWLP: [2.7697, 5.2381, 0.7783, 0.0094, 0.0295, 0.9613]
    HSpeNet: [1.7379, 3.3525, 0.8660, 0.0163, 0.0159, 0.9680]
    R-PNN: [1.7356, 3.4026, 0.8555, 0.0090, 0.0195, 0.9716]

table_5:
  caption: Six methods on the paper's ten PRISMA scenes, FR
  columns: [D_lambda, D_s, QNR, D_rho, D_rho_PAN]
  rows:
    HySURE: [0.1557, 0.0046, 0.8404, 0.4270, 0.2534]
    MF: [0.0776, 0.1082, 0.8238, 0.1271, 0.1111]
    BT-H: [0.0652, 0.0043, 0.9307, 0.1665, 0.1706]
    HSpeNet: [0.3320, 0.0001, 0.6679, 0.9223, 0.8687]
    R-PNN: [0.0337, 0.0349, 0.9326, 0.1403, 0.2483]
    ρ-PNN: [0.0238, 0.0737, 0.9040, 0.1171, 0.1201]

# Section 5.2 and Figure 3. The scores behind them (Guarino et al. 2025) are not printed.
rank_collapse:
  spearman: 0.22
  methods: 21
  reduced_index: ERGAS
  full_index: D_lambda
  ranks:
    TV: {RR: 13, FR: 1}
    Hyper-DSNet: {RR: 1, FR: 8}

# Appendix A.4: red, green and blue, as positions among the 159 bands.
false_colour_bands: [29, 19, 0]
