# The initial depth network of the bundled style_transfer model.
start: neural
steps: 500
encoder_rate: 2.0e-5
head_rate: 5.0e-4
max_zoom: 1.2
max_roll: 5
licence: Apache-2.0
credit: Renders from monodepth synth.
