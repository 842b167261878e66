"""Scene objects at metric size. The origin of each is at its base, and its front faces +x."""
