# Stage 3 of the bundled neural model: more weight on NYU Depth v2 and roof-mounted cameras.
steps: 850
batch_size: 6
encoder_rate: 1.2e-5
head_rate: 3.0e-4
frozen_layers: 4
shares: 46,15,3,21,15  # NYU, indoor, outdoor, roofs, low
max_zoom: 2
max_roll: 45
holdout: 0  # no validation; the final EMA weights are exported
seed: 2
licence: Apache-2.0
credit: >-
  NYU Depth v2, official training split (Silberman, Hoiem, Kohli and Fergus, 2012), whose authors
  ask for citation and name no licence, and renders from monodepth synth. Encoder: DINOv2-small
  (Meta AI, Apache-2.0).
