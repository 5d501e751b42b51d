"""Every compiled function: arrays and scalars in, status codes out."""
