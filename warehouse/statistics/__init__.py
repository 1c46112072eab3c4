"""The statistics: DuckDB SQL over the ledger's pairs."""
