"""The stages of a job. Each reads only what earlier ones stored."""
