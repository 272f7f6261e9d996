# The front page, paper by paper. Each line in plain words stands for the claims that its pattern
# finds, and shows their outcomes in the run. `pictures` names a chapter and the words of a
# figure's caption; the first that the report has is shown.
- name: PRISMABench
  title: "Re-calibrating Progress: A Physics-Aware Benchmark to Expose the Evaluation Gap in Scientific Machine Learning"
  problem: >-
    A satellite takes a blurry picture in many colours and a sharp one in grey. Many methods merge
    the two, but nobody has the true image to judge them by.
  pictures: {inverse-problems: Y has the colours, stress-tests: at full strength}
  theirs:
    Winning on simulated data says little about winning on real data.: RR rank is a poor predictor
    A method can cheat the usual scores that need no truth.: usual no-reference indices can be gamed
    The paper's new score is more true to the physics.: physically more plausible
    The new score is harder to cheat.: is less gameable than
    Each of three scores has the winner that the paper names.: ^Of the six methods
    Noise, blur and misalignment can overturn a lead.: lead under ideal conditions
  ours:
    Our method, Consistent, errs less than the best classical one.: Consistent has less error than the best rival
- name: TRUST
  title: "TRUST: Transformer-Driven U-Net for Sparse Target Recovery"
  problem: >-
    An instrument scrambles a picture in an unknown way. Given only examples, a network that joins
    a vision transformer to a U-Net learns to undo it.
  pictures: {trust-photos: An unseen image, inverse-problems: and its measurement}
  theirs:
    TRUST recovers images better than U-Net, TransUNet and Restormer.: higher PSNR and SSIM than U-Net, TransUNet
    It invents less than they do.: invents fewer pixels
    It beats U-Net on measured light.: U-Net where the scrambling is global
    Its attention finds the object.: ^Attention computed on y highlights
    Attention is what helps.: ^Attention (improves|helps)|skips by attention helps
    Skips, loss and pretraining help.: ^A pretrained encoder|^The loss with SSIM|^Removing .* skips? makes
    The paper's printed numbers agree with one another.: can all be true together|describe the same images|reaches 72 dB|9 million parameters|table's highlighting
  ours:
    A linear formula, ridge regression, errs less than our small TRUST on photographs.: ^Ridge regression has a higher PSNR
    Our network, Unrolled, beats that formula and the four networks.: ^Unrolled is .*above its best rival
