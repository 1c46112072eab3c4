"""The order of the steps, their Prefect flows, and everything that uses the network."""
