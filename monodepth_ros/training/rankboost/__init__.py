"""Training of the rankboost method, without torch."""
