"""Teacher-student pretraining of the neural model, with all images in device memory."""
