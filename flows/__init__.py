"""The pipeline (start at pipeline.py), its Prefect tasks and flows, and the jobs that look back at its versions."""
