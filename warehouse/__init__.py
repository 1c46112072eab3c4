"""What is stored: the raw archive, the lake and the report versions."""
