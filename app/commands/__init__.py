"""The commands of the command line. Each imports the heavy libraries only when it runs."""
