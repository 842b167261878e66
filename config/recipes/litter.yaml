# Stage 4 of the bundled neural model: small objects on the floor.
steps: 5058
encoder_rate: 3.0e-5
head_rate: 6.0e-4
frozen_layers: 2
shares: 38,6,2,16,12,26  # NYU, indoor, outdoor, roofs, low, litter
small_weight: 1
max_zoom: 2
max_roll: 45
holdout: 0  # no validation; the final EMA weights are exported
seed: 5
licence: Apache-2.0
credit: >-
  NYU Depth v2, official training split (Silberman, Hoiem, Kohli and Fergus, 2012), whose authors
  ask for citation and name no licence, and renders from monodepth synth. Encoder: DINOv2-small
  (Meta AI, Apache-2.0).
