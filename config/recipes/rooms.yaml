# Stage 1 of the bundled neural model: NYU Depth v2 only.
backbone: facebook/dinov2-small
steps: 9000
batch_size: 6
encoder_rate: 1.5e-5
head_rate: 1.0e-3
frozen_layers: 4
max_zoom: 2.5
max_roll: 35
holdout: 0  # no validation; the final EMA weights are exported
seed: 0
licence: Apache-2.0
credit: >-
  NYU Depth v2, official training split (Silberman, Hoiem, Kohli and Fergus, 2012), whose authors
  ask for citation and name no licence. Encoder: DINOv2-small (Meta AI, Apache-2.0).
