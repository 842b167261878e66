"""Scene generators. For a drive, each keeps a lane clear along x from the origin."""
