"""Reading CSV, TSV, XLSX, JSON and Parquet files as rows."""
