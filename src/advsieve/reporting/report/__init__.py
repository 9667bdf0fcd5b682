"""`advsieve report`: from the runs in the MLflow store to tables, figures and one HTML page."""
