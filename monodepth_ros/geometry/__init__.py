"""Camera models, rectification, rigid transforms, projection and the ground plane."""
