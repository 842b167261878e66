"""Training of the style_transfer method: a CycleGAN generator in front of a depth network."""
