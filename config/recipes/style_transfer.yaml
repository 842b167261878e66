# The bundled style_transfer model.
steps: 2500
depth_steps: 600
licence: CC-BY-NC-SA-3.0 (non-commercial)
credit: >-
  Images without their depth from KITTI (Geiger, Lenz, Stiller and Urtasun, 2013): odometry
  sequence 00 and raw drive 0005. The laser depth of raw drive 0001 only chose the checkpoints.
