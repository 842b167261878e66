# Stage 2 of the bundled neural model: NYU Depth v2 and renders.
steps: 9338
batch_size: 6
encoder_rate: 2.5e-5
head_rate: 1.0e-3
frozen_layers: 4
shares: 35,28,6,16,15  # NYU, indoor, outdoor, roads, low
max_zoom: 2.5
max_roll: 45
cue_share: 0.06
holdout: 0  # no validation; the final EMA weights are exported
seed: 1
licence: Apache-2.0
credit: >-
  NYU Depth v2, official training split (Silberman, Hoiem, Kohli and Fergus, 2012), whose authors
  ask for citation and name no licence, and renders from monodepth synth. Encoder: DINOv2-small
  (Meta AI, Apache-2.0).
