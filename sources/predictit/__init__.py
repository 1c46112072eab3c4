"""PredictIt: its feed, polled or saved, and its charts."""
