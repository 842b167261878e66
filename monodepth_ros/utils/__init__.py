"""Array types, typed options, file access and process tuning."""
