"""Pictures of trains, fits and fitted models."""
