"""The rankboost method: ordinal depth of image regions, from hand-crafted features."""
